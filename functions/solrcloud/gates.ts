import { type Action, editStatus } from "unmoor";
import type { Pod } from "./cloud.ts";

export const NOT_STOPPED = "solr.apache.org/isNotStopped";
export const NOT_EVICTED = "solr.apache.org/replicasNotEvicted";

export type StopReason = "ScaleDown" | "PodUpdate";

/** The one Pod that is kept out of the common Service. */
export interface Stop {
  pod: Pod;
  reason: StopReason;
}

function conditionOf(pod: Pod, type: string): { status: string; reason?: string } | undefined {
  return pod.status?.conditions?.find((condition) => condition.type === type);
}

export function isReady(pod: Pod): boolean {
  return conditionOf(pod, "Ready")?.status === "True";
}

/** Whether Solr answers its probes, whatever the gates say. */
export function isHealthy(pod: Pod): boolean {
  return conditionOf(pod, "ContainersReady")?.status === "True" || isReady(pod);
}

/** A closed gate is also the only record of an operation under way, so any pass can take it up. */
export function isStopped(pod: Pod, reason?: StopReason): boolean {
  const gate = conditionOf(pod, NOT_STOPPED);
  return gate?.status === "False" && (!reason || gate.reason === reason);
}

/** Opens the gates of new Pods and closes those of `stop`. Other closed gates open again where `mayReopen` agrees. */
export function gateActions(
  pods: Pod[],
  stop: Stop | undefined,
  mayReopen: (pod: Pod) => boolean,
  now: Date,
): Action[] {
  const lastTransitionTime = now.toISOString().replace(/\.\d+Z$/, "Z");
  return pods.flatMap((pod) => {
    if (pod.metadata.deletionTimestamp) return [];
    const closed = closedGates(pod === stop?.pod ? stop.reason : undefined);
    const hasGate = (type: string): boolean =>
      pod.spec?.readinessGates?.some(({ conditionType }) => conditionType === type) ?? false;
    const changes = [NOT_STOPPED, NOT_EVICTED].flatMap((type) => {
      const current = conditionOf(pod, type);
      const reason = closed[type];
      // A Pod from before upstream had gates still needs the record.
      if (reason && (hasGate(type) || type === NOT_STOPPED)) {
        return current?.status === "False" && current.reason === reason ? [] : { type, status: "False", reason };
      }
      const opens = current?.reason ? current.status !== "True" && mayReopen(pod) : hasGate(type);
      return opens ? { type, status: "True", reason: "PodStarted" } : [];
    });
    if (changes.length === 0) return [];
    const others = (pod.status?.conditions ?? []).filter(({ type }) => !changes.some((gate) => gate.type === type));
    return editStatus(pod, { conditions: [...others, ...changes.map((gate) => ({ ...gate, lastTransitionTime }))] });
  });
}

function closedGates(reason: StopReason | undefined): Record<string, string | undefined> {
  return { [NOT_STOPPED]: reason, [NOT_EVICTED]: reason === "PodUpdate" ? "EvictingReplicas" : undefined };
}
