import { type Child, child, type Kind, type KubeObject, kinds, type Manifest } from "unmoor";
import type { Lineage } from "./lineage.ts";
import { hashOf } from "./names.ts";
import { csvOwners, hasOwnerLabels, isOwnedBy, ownerLabels } from "./ownership.ts";
import type { Context, Csv, DeploymentEntry } from "./schema.ts";

const HASH_LABEL = "olm.deployment-spec-hash";

export type Deployment = typeof kinds.Deployment extends Kind<infer T> ? T : never;

export interface Workload {
  name: string;
  manifest: Manifest;
  /** Whatever has that name, be it the CSV's or not. */
  live?: Deployment;
  /** The CSV has no Deployment of that name. */
  missing: boolean;
  /** It is not what the CSV asks for now. */
  stale: boolean;
  healthy: boolean;
  /** Kubernetes has given up on its rollout. */
  overdue: boolean;
}

/** `annotations` are the CSV's, with those of its OperatorGroup. */
export function observeWorkloads(csv: Csv, annotations: Record<string, string>, context: Context): Promise<Workload[]> {
  const workloads = (csv.spec.install.spec?.deployments ?? []).map(async (entry) => {
    const manifest = deploymentFor(csv, entry, annotations);
    const live = await context.read(kinds.Deployment, entry.name);
    const own = live && isOwnedBy(live, csv) && !live.metadata.deletionTimestamp ? live : undefined;
    const carried = own?.spec?.template.metadata?.annotations ?? {};
    const annotated = Object.entries(annotations).every(([key, value]) => carried[key] === value);
    const stale = own !== undefined && !(annotated && hasHashOf(own, manifest));
    return { name: entry.name, manifest, live, missing: !own, stale, ...healthOf(own) };
  });
  return Promise.all(workloads);
}

function deploymentFor(
  csv: Csv,
  { name, label, spec }: DeploymentEntry,
  annotations: Record<string, string>,
): Manifest {
  const { metadata, spec: pod } = spec.template;
  const condition = { name: "OPERATOR_CONDITION_NAME", value: csv.metadata.name };
  const containers = pod?.containers?.map(({ env = [], ...container }) => ({
    ...container,
    env: withoutRepeats([...env, condition]),
  }));
  const initContainers = pod?.initContainers?.map((each) => ({ ...each, env: each.env && withoutRepeats(each.env) }));
  const template = {
    metadata: { ...metadata, annotations: { ...metadata?.annotations, ...annotations } },
    spec: { ...pod, containers, initContainers },
  };
  // Generated manifests are full of nulls that mean "not set".
  const wanted: unknown = JSON.parse(
    JSON.stringify({ ...spec, revisionHistoryLimit: 1, template }, (_key, value: unknown) => value ?? undefined),
  );
  const labels = { ...label, ...ownerLabels(csv), "olm.managed": "true", [HASH_LABEL]: hashOf([wanted, label ?? {}]) };
  return { apiVersion: "apps/v1", kind: "Deployment", metadata: { name, labels }, spec: wanted };
}

/** Of two variables with one name the last counts, and an apply takes only one. */
function withoutRepeats(env: Record<string, unknown>[]): unknown[] {
  return [...new Map(env.map((variable) => [variable.name, variable])).values()];
}

export function hasHashOf(live: KubeObject | undefined, manifest: Manifest): boolean {
  return live?.metadata.labels?.[HASH_LABEL] === manifest.metadata.labels?.[HASH_LABEL];
}

function healthOf(deployment: Deployment | undefined): Pick<Workload, "healthy" | "overdue"> {
  const { observedGeneration = 0, replicas = 0, updatedReplicas = 0, conditions = [] } = deployment?.status ?? {};
  const current = observedGeneration >= (deployment?.metadata.generation ?? 1);
  const condition = (type: string) => conditions.find((each) => each.type === type);
  return {
    healthy: current && replicas <= updatedReplicas && condition("Available")?.status === "True",
    overdue: current && condition("Progressing")?.reason === "ProgressDeadlineExceeded",
  };
}

/** Edits by hand stand unless the Deployment is stale. Only the CSV's own line of versions may hand one over. */
export function asChild(csv: Csv, { manifest, stale }: Workload, { strangers, descendants }: Lineage): Child {
  const adopt = (existing: KubeObject): boolean =>
    existing.metadata.ownerReferences?.length
      ? csvOwners(existing).length > 0 && ![...strangers, ...descendants].some((peer) => isOwnedBy(existing, peer))
      : hasOwnerLabels(existing, csv);
  return child(manifest, { controller: false, repair: stale, adopt });
}

/** The Deployments that the CSV alone owns and no longer lists, OLM's included, once the listed ones are written. */
export async function leftovers(csv: Csv, workloads: Workload[], { list }: Context): Promise<KubeObject[]> {
  if (workloads.some(({ missing, stale }) => missing || stale)) return [];
  const labelled = await list(kinds.Deployment, { matchLabels: ownerLabels(csv) }, { metadataOnly: true });
  return labelled
    .filter((each) => isOwnedBy(each, csv) && each.metadata.ownerReferences?.length === 1)
    .filter((each) => !workloads.some(({ name }) => name === each.metadata.name));
}
