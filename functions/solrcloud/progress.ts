import { isStopped, type StopReason } from "./gates.ts";
import { type Fleet, isServing, POLL_SECONDS, type Step } from "./operation.ts";
import { scaleDown, vacatesPods } from "./scale-down.ts";
import { neverStarted, outdatedPods, update } from "./update.ts";

export interface Progress extends Partial<Step> {
  /** The operation under way, by upstream's name for it. */
  reason?: "ScalingDown" | "RollingUpdate";
  error?: unknown;
}

/** Chooses the one operation to work on, from the cluster's state alone. */
export async function advance(fleet: Fleet, templateSettled: boolean): Promise<Progress> {
  const { cloud, set } = fleet;
  const [current, wanted] = [set.spec?.replicas ?? 0, cloud.spec.replicas];
  if (wanted > current || (wanted < current && !vacatesPods(cloud.spec))) return { replicas: wanted };

  const [first, ...rest] = outdatedPods(fleet);
  if (first && !templateSettled) {
    // Which Pods are outdated is about to change.
    const message = "waiting for the StatefulSet to take up its template";
    return { reason: "RollingUpdate", message, stop: stillStopped(fleet), requeueAfterSeconds: 1 };
  }
  const outdated = first ? [first, ...rest] : [];
  const idle = outdated.filter((pod) => neverStarted(fleet, pod));
  if (idle.length > 0) {
    const message = "replacing the Pods in which Solr has not started";
    return { reason: "RollingUpdate", message, remove: idle, stop: stillStopped(fleet) };
  }
  if (wanted < current && !outdated.some((pod) => isStopped(pod, "PodUpdate"))) {
    return attempt(fleet, "ScalingDown", `the StatefulSet keeps its ${current} Pods`, scaleDown(fleet, current));
  }
  return first ? attempt(fleet, "RollingUpdate", "no Pod is replaced", update(fleet, [first, ...rest])) : {};
}

async function attempt(
  fleet: Fleet,
  reason: Progress["reason"],
  effect: string,
  step: Promise<Step>,
): Promise<Progress> {
  try {
    return { reason, ...(await step) };
  } catch (cause) {
    const error = new Error(`${effect} for now: ${cause instanceof Error ? cause.message : cause}`, { cause });
    return { reason, error, stop: stillStopped(fleet), requeueAfterSeconds: POLL_SECONDS };
  }
}

/** A Pod stays out of service through a pause, unless nothing else is left to answer. */
function stillStopped({ pods }: Fleet): Step["stop"] {
  const stops = (["PodUpdate", "ScaleDown"] satisfies StopReason[]).flatMap((reason) =>
    pods.filter((pod) => isStopped(pod, reason)).map((pod) => ({ pod, reason })),
  );
  return stops.find(({ pod }) => pods.some((other) => other !== pod && isServing(other)));
}
