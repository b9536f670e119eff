// Ends Jobs where no container runs. Only their Pods are ended here, and the real Job controller does the rest.
import { valueAt } from "../../shared/json.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { controllerOf, type KubeObject, refTo } from "../../shared/kube/objects.ts";
import { readinessOf } from "../../shared/kube/readiness.ts";
import { asConditions, type StoredCondition } from "../../shared/stored/index.ts";

/** The condition with which a Job ends. */
export type JobOutcome = "Complete" | "Failed";

export const JOB_FAILURE = { reason: "BackoffLimitExceeded", message: "Job has reached the specified backoff limit" };

const POD = { group: "", version: "v1", kind: "Pod" };
const AS_KUBELET = { fieldManager: "stand-in-node", subresource: "status" };

export function outcomeOfJob(job: KubeObject): JobOutcome | undefined {
  const notReady = readinessOf(job);
  if (!notReady) return "Complete";
  return notReady.failed ? "Failed" : undefined;
}

/** Takes a Job one step towards this outcome. It needs a step for each round of its Pods, and says whether it has any. */
export async function advanceJob(client: KubeClient, job: KubeObject, outcome: JobOutcome): Promise<boolean> {
  const { namespace, uid, resourceVersion } = job.metadata;
  const isFailing = conditionsOf(job).some(({ type, status }) => type === "FailureTarget" && status === "True");
  // Without this, the controller would try new Pods for minutes before it gave up.
  if (outcome === "Failed" && !isFailing) {
    const conditions = [...conditionsOf(job), { type: "FailureTarget", status: "True", ...JOB_FAILURE }];
    await client.patch(refTo(job), { metadata: { resourceVersion }, status: { conditions } }, AS_KUBELET);
  }
  const pods = (await client.list(POD, { namespace })).filter((pod) => controllerOf(pod)?.uid === uid);
  for (const pod of pods) await endPod(client, pod, outcome === "Complete" ? 0 : 1);
  return pods.length > 0;
}

/** Reports that all its containers have exited with this code, unless it has ended already. */
export async function endPod(client: KubeClient, pod: KubeObject, exitCode: number): Promise<void> {
  const { spec, status } = pod as {
    spec?: { containers: { name: string; image: string }[] };
    status?: { phase?: string };
  };
  if (status?.phase === "Succeeded" || status?.phase === "Failed") return;
  const state = { terminated: { exitCode, reason: exitCode ? "Error" : "Completed" } };
  const ended = {
    phase: exitCode ? "Failed" : "Succeeded",
    conditions: conditionsOf(pod).map((each) => (each.type.endsWith("Ready") ? { ...each, status: "False" } : each)),
    containerStatuses: spec?.containers.map(({ name, image }) => ({ name, image, imageID: "", ready: false, state })),
  };
  await client.patch(refTo(pod), { status: ended }, AS_KUBELET);
}

function conditionsOf({ status }: KubeObject): StoredCondition[] {
  return asConditions(valueAt(status, ["conditions"]));
}
