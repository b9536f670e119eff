import { type Kind, type KubeObject, kinds, type Manifest } from "unmoor";
import { appliedFields, formerMetadata, withFormerMetadata } from "./former.ts";
import type { Mode } from "./modes.ts";
import { metadataOf, namesOf, selectorOf } from "./names.ts";
import { type Blueprint, CONTAINER, pick, podLabels, podTemplate } from "./pod.ts";
import type { Collector, Status } from "./schema.ts";
import { at, bytewise, listAt, type Mapping, textAt } from "./values.ts";

const VERSION = "0.158.0";
export const DEFAULT_IMAGE = `ghcr.io/open-telemetry/opentelemetry-collector-releases/opentelemetry-collector:${VERSION}`;

/** On a workload: the image that it ran when it was taken over, which stands in for the default. */
const ADOPTED_IMAGE = "opentelemetry.unmoor.dev/adopted-image";

export type WorkloadMode = Exclude<Mode, "sidecar">;

export const WORKLOAD_KINDS: Record<WorkloadMode, Kind> = {
  deployment: kinds.Deployment,
  daemonset: kinds.DaemonSet,
  statefulset: kinds.StatefulSet,
};

function runningImage(live: KubeObject | undefined): string {
  const containers = listAt(live, "spec", "template", "spec", "containers");
  return textAt(containers.find((container) => at(container, "name") === CONTAINER) ?? containers[0], "image");
}

/** Upstream's default follows its own version and flags, so ours would change the image of an adopted collector. */
export function imageOf({ spec, status }: Collector, live: KubeObject | undefined): string {
  if (spec.image) return spec.image;
  if (!live) return status?.image || DEFAULT_IMAGE;
  return (appliedFields(live) ? live.metadata.annotations?.[ADOPTED_IMAGE] : runningImage(live)) || DEFAULT_IMAGE;
}

/** Whether Kubernetes deletes the workload's claims with it. */
export function takesClaimsAlong(live: KubeObject | undefined): boolean {
  const policy = at(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted");
  return policy === "Delete" && listAt(live, "spec", "volumeClaimTemplates").length > 0;
}

function modeFields(collector: Collector, replicas: number): Mapping {
  const { spec } = collector;
  if (spec.mode === "daemonset") return { updateStrategy: spec.daemonSetUpdateStrategy ?? spec.updateStrategy };
  if (spec.mode === "statefulset") {
    return {
      replicas,
      serviceName: spec.serviceName || namesOf(collector).headless,
      podManagementPolicy: spec.podManagementPolicy ?? "Parallel",
      ...pick(spec, ["volumeClaimTemplates", "persistentVolumeClaimRetentionPolicy"]),
    };
  }
  return { replicas, strategy: spec.deploymentUpdateStrategy };
}

export function workload(blueprint: Blueprint, kind: Kind, replicas: number, live: KubeObject | undefined): Manifest {
  const { collector, image } = blueprint;
  const spec = {
    ...modeFields(collector, replicas),
    selector: { matchLabels: selectorOf(collector) },
    template: podTemplate(blueprint, formerMetadata(live, "spec", "template")),
  };
  const metadata = metadataOf(collector, namesOf(collector).collector);
  const manifest = withFormerMetadata({ apiVersion: "apps/v1", kind: kind.kind, metadata, spec }, live);
  const { [ADOPTED_IMAGE]: _, ...annotations } = manifest.metadata.annotations ?? {};
  if (!collector.spec.image && image !== DEFAULT_IMAGE) annotations[ADOPTED_IMAGE] = image;
  return { ...manifest, metadata: { ...manifest.metadata, annotations } };
}

export function statusOf(collector: Collector, live: KubeObject | undefined): Status {
  const fields =
    collector.spec.mode === "daemonset" ? ["numberReady", "desiredNumberScheduled"] : ["readyReplicas", "replicas"];
  const [ready, replicas] = fields.map((field) => Number(at(live, "status", field) ?? 0));
  const labels = Object.entries(podLabels(collector)).sort(([a], [b]) => bytewise(a, b));
  return {
    version: collector.status?.version || VERSION,
    image: runningImage(live) || collector.status?.image,
    scale: {
      replicas,
      statusReplicas: `${ready}/${replicas}`,
      selector: labels.map(([key, value]) => `${key}=${value}`).join(","),
    },
  };
}
