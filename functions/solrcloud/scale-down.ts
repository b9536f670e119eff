import { kinds, type ReadContext } from "unmoor";
import { dataClaims, deletesClaims } from "./claims.ts";
import { isSolrPod, nameOf, ordinalOf, selectorOf } from "./cloud.ts";
import { isStopped } from "./gates.ts";
import { type Fleet, isServing, type Step, vacate } from "./operation.ts";
import type { SolrCloud, Spec } from "./schema.ts";

export function vacatesPods({ replicas, scaling }: Spec): boolean {
  return replicas > 0 && scaling?.vacatePodsOnScaleDown !== false;
}

/**
 * How many Pods a new StatefulSet starts with. The last one may have been deleted before it had shrunk to the spec's
 * count, so every Pod that may hold data comes back, and is vacated in the usual way.
 */
export async function startingReplicas(cloud: SolrCloud, context: Pick<ReadContext, "list">): Promise<number> {
  const { replicas } = cloud.spec;
  if (!vacatesPods(cloud.spec)) return replicas;
  const lastSeen = cloud.status?.replicas ?? 0;
  const labelled = await context.list(kinds.Pod, { matchLabels: selectorOf(cloud) });
  const pods = labelled.filter((pod) => isSolrPod(pod, cloud) && !pod.metadata.deletionTimestamp);
  // Retained claims outlive a scale-down that has ended, and are in no danger.
  const settled = lastSeen === replicas && !deletesClaims(cloud.spec);
  const claims = settled ? [] : await dataClaims(cloud, undefined, context);
  return Math.max(replicas, lastSeen, ...[...pods, ...claims].map((object) => ordinalOf(object) + 1));
}

/** Takes away the last Pod, once Solr says that it holds nothing. */
export async function scaleDown(fleet: Fleet, current: number): Promise<Step> {
  const { cloud, pods, solr } = fleet;
  // Solr could pick a node that is shutting down as the replicas' new home.
  const leaving = pods.find((pod) => ordinalOf(pod) >= current);
  if (leaving) return { message: `waiting for Pod ${leaving.metadata.name} to go` };

  const name = `${nameOf(cloud)}-${current - 1}`;
  const pod = pods.find(({ metadata }) => metadata.name === name);
  if (pod && !pods.some((other) => other !== pod && isServing(other))) {
    return { message: `waiting for another Pod than ${name} to be ready` };
  }
  const layout = await solr.layout();
  if (!layout) return { message: `asking Solr about Pod ${name}` };
  const stop = pod && { pod, reason: "ScaleDown" as const };
  if (pod && !isStopped(pod, "ScaleDown")) return { stop, message: `taking Pod ${name} out of service` };
  const busy = await vacate(fleet, name, layout);
  return { stop, ...(busy ?? { replicas: current - 1, message: `removing Pod ${name}` }) };
}
