import { type KubeObject, kinds, type ReadContext, type StoredParent } from "unmoor";
import { type Labels, ordinalOf, type Pod, type StatefulSet, selectorOf } from "./cloud.ts";
import type { SolrCloud, Status } from "./schema.ts";
import { field } from "./values.ts";

/** From the spec as it is stored, so that a fault elsewhere in it changes nothing, and any other value keeps the data. */
export function deletesClaims(rawSpec: unknown): boolean {
  return field(rawSpec, "dataStorage.persistent.reclaimPolicy") === "Delete";
}

export function podSelectorOf(cloud: SolrCloud, set: StatefulSet | undefined): string {
  const labels = set ? (set.spec?.selector.matchLabels ?? {}) : selectorOf(cloud);
  return Object.keys(labels)
    .sort()
    .map((key) => `${key}=${labels[key]}`)
    .join();
}

/**
 * The labels that the StatefulSet gave its claims, which status remembers when it is gone. Undefined unless they include
 * both of ours: one alone also matches ZooKeeper's claims, and whatever else was labelled for this SolrCloud.
 */
export function claimSelector(
  cloud: Pick<StoredParent<unknown, Status>, "metadata">,
  podSelector: string | undefined,
): Labels | undefined {
  if (podSelector === undefined) return selectorOf(cloud);
  const labels = Object.fromEntries(podSelector.split(",").map((pair) => pair.split("=")));
  return Object.entries(selectorOf(cloud)).every(([key, value]) => labels[key] === value) ? labels : undefined;
}

/** The claims that a scale-down has left behind, under the policy Delete. */
export async function surplusClaims(
  cloud: SolrCloud,
  set: StatefulSet,
  pods: Pod[],
  { list }: Pick<ReadContext, "list">,
): Promise<KubeObject[]> {
  const matchLabels = claimSelector(cloud, podSelectorOf(cloud, set));
  if (!deletesClaims(cloud.spec) || !matchLabels) return [];
  const claims = await list(kinds.PersistentVolumeClaim, { matchLabels }, { metadataOnly: true });
  if (claims.length <= cloud.spec.replicas) return [];
  // The spec counts too, as a scale-up is about to use its claims again.
  const inUse = Math.max(set.spec?.replicas ?? Number.POSITIVE_INFINITY, cloud.spec.replicas);
  const running = new Set(pods.map(ordinalOf));
  return claims.filter(
    (claim) => ordinalOf(claim) >= inUse && !running.has(ordinalOf(claim)) && !claim.metadata.deletionTimestamp,
  );
}

export function allReady(status: Partial<Status> | undefined): boolean {
  return status?.replicas !== undefined && status.readyReplicas === status.replicas;
}
