import { type Action, edit, type KubeObject, kinds, type ReadContext, type StoredParent } from "unmoor";
import { type Labels, type Named, nameOf, ordinalOf, type Pod, type StatefulSet, selectorOf } from "./cloud.ts";
import type { SolrCloud, Status } from "./schema.ts";
import { field, filled } from "./values.ts";

/** On a SolrCloud: the names of its StatefulSet's claim templates, where the spec alone would not give them. */
const TEMPLATES_ANNOTATION = "solrcloud.unmoor.dev/claim-templates";
/** A longer number at the end of a claim's name is taken for a date. */
const ORDINAL = /-(0|[1-9]\d{0,2})$/;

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

function wantedTemplate(rawSpec: unknown): string {
  return String(field(rawSpec, "dataStorage.persistent.pvcTemplate.metadata.name") || "data");
}

function recordedTemplates({ metadata }: Named): string[] {
  return metadata.annotations?.[TEMPLATES_ANNOTATION]?.split(",") ?? [];
}

/** The names of the claim templates, as far as the SolrCloud itself tells. Teardown outlasts the StatefulSet. */
export function knownTemplates(cloud: Named, rawSpec: unknown): string[] {
  return [wantedTemplate(rawSpec), ...recordedTemplates(cloud)];
}

function templatesOf(set: StatefulSet | undefined): string[] {
  return set?.spec?.volumeClaimTemplates?.flatMap(({ metadata }) => metadata?.name ?? []) ?? [];
}

/** A StatefulSet keeps its claim templates when the spec renames one, so teardown needs a record of their names. */
export function recordTemplates(cloud: SolrCloud, set: StatefulSet | undefined): Action[] {
  const known = knownTemplates(cloud, cloud.spec);
  if (templatesOf(set).every((name) => known.includes(name))) return [];
  const names = new Set([...recordedTemplates(cloud), ...templatesOf(set)]);
  return [edit(cloud, { metadata: { annotations: { [TEMPLATES_ANNOTATION]: [...names].join() } } })];
}

/** A backup keeps a claim's labels. So the claim must also have a name that the StatefulSet gives, and be no clone. */
export function isDataClaim(claim: KubeObject, cloud: Named, templates: string[]): boolean {
  const isGiven = (name: string): boolean =>
    ORDINAL.test(name) && templates.some((template) => name.replace(ORDINAL, "") === `${template}-${nameOf(cloud)}`);
  const isClone =
    field(claim, "spec.dataSource.kind") === "PersistentVolumeClaim" &&
    isGiven(String(field(claim, "spec.dataSource.name")));
  return isGiven(claim.metadata.name) && !isClone;
}

/** The StatefulSet's claims that are not being deleted. Without one, those that a new StatefulSet would use. */
export async function dataClaims(
  cloud: SolrCloud,
  set: StatefulSet | undefined,
  { list }: Pick<ReadContext, "list">,
): Promise<KubeObject[]> {
  const matchLabels = claimSelector(cloud, podSelectorOf(cloud, set));
  if (!matchLabels || !cloud.spec.dataStorage?.persistent) return [];
  const templates = filled(templatesOf(set)) ?? [wantedTemplate(cloud.spec)];
  const labelled = await list(kinds.PersistentVolumeClaim, { matchLabels });
  return labelled.filter((claim) => isDataClaim(claim, cloud, templates) && !claim.metadata.deletionTimestamp);
}

/** The claims that a scale-down has left behind, under the policy Delete. */
export async function surplusClaims(
  cloud: SolrCloud,
  set: StatefulSet,
  pods: Pod[],
  context: Pick<ReadContext, "list">,
): Promise<KubeObject[]> {
  if (!deletesClaims(cloud.spec)) return [];
  const claims = await dataClaims(cloud, set, context);
  if (claims.length <= cloud.spec.replicas) return [];
  // The spec counts too, as a scale-up is about to use its claims again.
  const inUse = Math.max(set.spec?.replicas ?? Number.POSITIVE_INFINITY, cloud.spec.replicas);
  const running = new Set(pods.map(ordinalOf));
  return claims.filter((claim) => ordinalOf(claim) >= inUse && !running.has(ordinalOf(claim)));
}

export function allReady(status: Partial<Status> | undefined): boolean {
  return status?.replicas !== undefined && status.readyReplicas === status.replicas;
}
