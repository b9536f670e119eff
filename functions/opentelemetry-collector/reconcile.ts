import { type Condition, child, type KubeObject, type Manifest, type Outcome, type ReadContext } from "unmoor";
import { hashOf, readConfig, yamlOf } from "./config.ts";
import { withFormerMetadata } from "./former.ts";
import { withDefaults } from "./listeners.ts";
import { IMMUTABLE_MODE } from "./modes.ts";
import { isUnclaimed, metadataOf, namesOf } from "./names.ts";
import { ingress, networkPolicy, services } from "./network.ts";
import { observe } from "./observe.ts";
import { type Blueprint, CONFIG_FILE, HASH_ANNOTATION } from "./pod.ts";
import { portsOf } from "./ports.ts";
import { clusterRbac, type Settings } from "./rbac.ts";
import { horizontalPodAutoscaler, minimumOf, podDisruptionBudget } from "./scaling.ts";
import type { Collector, Status } from "./schema.ts";
import { obstaclesIn, omissionsIn } from "./unsupported.ts";
import { at, type Mapping } from "./values.ts";
import { imageOf, statusOf, takesClaimsAlong, WORKLOAD_KINDS, workload } from "./workload.ts";

export async function reconcile(collector: Collector, context: ReadContext<Settings>): Promise<Outcome<Status>> {
  const { spec } = collector;
  if (spec.managementState === "unmanaged") {
    const message = "spec.managementState is unmanaged, so no child is made or changed";
    return { conditions: [{ type: "Ready", status: "Unknown", reason: "Unmanaged", message }] };
  }
  const given = readConfig(spec.config);
  const obstacles = obstaclesIn(collector);
  const unsupported = [...obstacles, ...omissionsIn(spec, given)];
  if (obstacles.length > 0 || spec.mode === "sidecar") {
    const message = obstacles.map(({ field, message }) => `${field}: ${message}`).join("; ");
    return { unsupported, conditions: stalled("UnsupportedField", message) };
  }

  const kind = WORKLOAD_KINDS[spec.mode];
  const live = await observe(collector, kind, context);
  if (live.otherWorkload) {
    const message = `spec.mode: ${IMMUTABLE_MODE}, or go back to ${live.otherWorkload.kind.toLowerCase()}`;
    return { unsupported, conditions: stalled("InvalidSpec", message) };
  }

  const blueprint = blueprintOf(collector, given, live.workload);
  const names = namesOf(collector);
  const minimum = minimumOf(spec, live.minimum);
  const rbac = clusterRbac(collector, blueprint.config, context.settings);
  const merged = (manifest: Manifest): Manifest => {
    const isIt = ({ kind, metadata }: KubeObject) => kind === manifest.kind && metadata.name === manifest.metadata.name;
    return withFormerMetadata(manifest, live.children.find(isIt));
  };
  // Each comes after what it refers to, since nothing is created after a name that is taken.
  const manifests = [
    !spec.serviceAccount && {
      apiVersion: "v1",
      kind: "ServiceAccount",
      metadata: metadataOf(collector, names.collector),
    },
    merged(configMap(blueprint)),
    networkPolicy(blueprint),
    workload(blueprint, kind, Math.max(spec.replicas, minimum ?? 0), live.workload),
    ...services(blueprint).map(merged),
    spec.mode !== "daemonset" && podDisruptionBudget(collector),
    minimum && horizontalPodAutoscaler(collector, minimum),
    ingress(blueprint),
    ...rbac.manifests,
  ].flatMap((manifest): Manifest | [] => manifest || []);

  const adopt = (existing: KubeObject): boolean => isUnclaimed(collector, existing);
  const replaceable = !takesClaimsAlong(live.workload);
  const history = historyOf(live.children, names.configMap(blueprint.hash), spec.configVersions);
  return {
    children: manifests.map((manifest) =>
      child(manifest, { adopt, replace: replaceable && manifest.kind === kind.kind }),
    ),
    inherited: live.children,
    keep: ({ kind, metadata }) =>
      // Cluster RBAC stays until the collector goes, as pods of an earlier config may still need it.
      !metadata.namespace ||
      (kind === "ConfigMap" && history.includes(metadata.name)) ||
      (kind === "ServiceAccount" && metadata.name === spec.serviceAccount),
    status: (find) => statusOf(collector, find(kind, names.collector)),
    conditions: rbac.conditions,
    unsupported,
  };
}

function stalled(reason: string, message: string): Condition[] {
  return [
    { type: "Ready", status: "False", reason, message },
    { type: "Stalled", status: "True", reason, message },
  ];
}

function blueprintOf(collector: Collector, given: Mapping, live: KubeObject | undefined): Blueprint {
  // A config that already runs has had its defaults, from an upstream release whose defaults may not be ours.
  const runs = at(live, "spec", "template", "metadata", "annotations", HASH_ANNOTATION) === hashOf(given);
  const config = runs ? given : withDefaults(given);
  const ports = portsOf(collector.spec, config);
  return { collector, config, hash: hashOf(config), ports, image: imageOf(collector, live) };
}

function configMap({ collector, config, hash }: Blueprint): Manifest {
  const names = namesOf(collector);
  const metadata = metadataOf(collector, names.configMap(hash), names.collector);
  return { apiVersion: "v1", kind: "ConfigMap", metadata, data: { [CONFIG_FILE]: yamlOf(config) } };
}

/** The names of the newest ConfigMaps, counting the current one even if it is yet to be made. */
export function historyOf(children: KubeObject[], current: string, versions: number): string[] {
  const age = ({ metadata: a }: KubeObject, { metadata: b }: KubeObject): number =>
    Date.parse(b.creationTimestamp ?? "") - Date.parse(a.creationTimestamp ?? "") ||
    // Creation times are whole seconds.
    Number(b.resourceVersion) - Number(a.resourceVersion);
  const names = children
    // One that only has the labels, as a person's copy does, must not push a real one out.
    .filter(({ kind, metadata }) => kind === "ConfigMap" && metadata.ownerReferences?.length)
    .sort(age)
    .map(({ metadata }) => metadata.name);
  return (names.includes(current) ? names : [current, ...names]).slice(0, Math.max(versions, 1) + 1);
}
