import { ordinalOf, type Pod, SOLR_CONTAINER, type StatefulSet } from "./cloud.ts";
import type { Layout } from "./collections-api.ts";
import { isHealthy, isStopped } from "./gates.ts";
import { type Fleet, isNodeOf, isServing, POLL_SECONDS, type Step, vacate } from "./operation.ts";

export function isUpToDate(pod: Pod, set: StatefulSet | undefined): boolean {
  const revision = set?.status?.updateRevision;
  return !revision || pod.metadata.labels?.["controller-revision-hash"] === revision;
}

/** The Pods that a managed update has yet to replace, highest ordinal first. */
export function outdatedPods({ cloud, set, pods }: Pick<Fleet, "cloud" | "set" | "pods">): Pod[] {
  if ((cloud.spec.updateStrategy?.method ?? "Managed") !== "Managed") return [];
  return pods
    .filter((pod) => !isUpToDate(pod, set) && !pod.metadata.deletionTimestamp)
    .filter((pod) => ordinalOf(pod) < (set.spec?.replicas ?? 0))
    .sort((a, b) => ordinalOf(b) - ordinalOf(a));
}

/** Whether the Pod can go without a word with Solr, as it must if its template is what keeps Solr from starting. */
export function neverStarted({ pods, ephemeral }: Fleet, pod: Pod): boolean {
  const container = pod.status?.containerStatuses?.find(({ name }) => name === SOLR_CONTAINER);
  if (isHealthy(pod) || (container?.started ?? container?.state?.running)) return false;
  // Between two runs it may hold the only copy of something, which the others can tell.
  return !(ephemeral && container?.restartCount && pods.some(isServing));
}

/** Replaces one Pod at a time, while every other Pod is ready and every other replica active. */
export async function update(fleet: Fleet, outdated: [Pod, ...Pod[]]): Promise<Step> {
  const { set, pods, solr } = fleet;
  const chosen = outdated.find((pod) => isStopped(pod, "PodUpdate")) ?? outdated.find((pod) => !isHealthy(pod));
  const alone = set.spec?.replicas === 1 && pods.length === 1;
  // With its only Pod out of service, Solr cannot be asked any more.
  if (alone && chosen) return replace(chosen);

  if (pods.length !== set.spec?.replicas) return { message: "waiting for the StatefulSet to have all its Pods" };
  // Replacing a Pod that is down anyway need not wait for others like it.
  const excused = (pod: Pod): boolean =>
    pod === chosen || (chosen !== undefined && !isHealthy(chosen) && outdated.includes(pod));
  const unready = pods.find((pod) => !isServing(pod) && !excused(pod));
  if (unready) return { message: `waiting for Pod ${unready.metadata.name} to be ready` };

  const layout = await solr.layout();
  if (!layout) return { message: "asking Solr which Pod to replace" };
  const pod = chosen ?? (await nextInLine(fleet, outdated));
  const stop = { pod, reason: "PodUpdate" as const };
  if (!isStopped(pod, "PodUpdate")) {
    return waitForReplicas(fleet, pod, layout) ?? { stop, message: `taking Pod ${pod.metadata.name} out of service` };
  }
  const busy = fleet.ephemeral ? await vacate(fleet, pod.metadata.name, layout) : undefined;
  return { stop, ...(busy ?? waitForReplicas(fleet, pod, layout) ?? replace(pod)) };
}

function replace(pod: Pod): Step {
  return { remove: [pod], message: `replacing Pod ${pod.metadata.name}` };
}

/** The overseer goes last, so that it moves only once. */
async function nextInLine(fleet: Fleet, outdated: [Pod, ...Pod[]]): Promise<Pod> {
  const leader = outdated.length > 1 ? await fleet.solr.overseer() : undefined;
  return outdated.find(({ metadata }) => !leader || !isNodeOf(fleet, metadata.name, leader)) ?? outdated[0];
}

function waitForReplicas(fleet: Fleet, pod: Pod, { replicas }: Layout): Step | undefined {
  const own = new Set(replicas.filter(({ node }) => isNodeOf(fleet, pod.metadata.name, node)));
  const down = !isHealthy(pod);
  if (down && ![...own].some(({ healthy }) => healthy)) return undefined;
  const inactive = replicas.find((replica) => !replica.healthy && !(down && own.has(replica)));
  if (!inactive) return undefined;
  const message = `waiting for Solr's replica ${inactive.name} on ${inactive.node} to be active. To go on without it, delete Pod ${pod.metadata.name}`;
  return { message, requeueAfterSeconds: POLL_SECONDS };
}
