// Says on the parent how a pass went. plan-conditions.ts turns findings into conditions, and plan.ts turns those into
// writes, of which there are none unless something has changed in meaning.
import { EventType } from "../../events/protocol.ts";
import { isUnavailable } from "../../kube/errors.ts";
import { isDeleting } from "../../kube/objects.ts";
import { statusSchemaOf } from "../../kube/schemas.ts";
import type { Pass, Verdict } from "../context.ts";
import { problemFrom, StaleError } from "../problem.ts";
import { planStatus } from "./plan.ts";
import { type Findings, wayOut } from "./plan-conditions.ts";

export async function writeStatus(pass: Pass, findings: Findings): Promise<void> {
  const { reader, deadline, secrets } = pass.invocation;
  const schema = pass.traits.writesStatus ? await deadline.run(() => statusSchemaOf(reader, pass.resource)) : undefined;
  await pass.actor.run(planStatus(pass, schema, secrets.scrub(findings)));
}

/** Puts an error on the object. The finalizer stays, whatever went wrong. */
export async function reportFailure(pass: Pass, error: unknown): Promise<Verdict> {
  if (error instanceof StaleError) throw error;
  const problem = problemFrom(error);
  const message = `teardown failed and is retried: ${problem.message}. ${wayOut(pass)}`;
  const deleting = isDeleting(pass.observed) ? { reason: "InternalError", message } : undefined;
  pass.invocation.deadline.addGrace();
  try {
    // One API of the cluster may be down while the rest is up. If the report gets through, it was that.
    if (isUnavailable(error)) await pass.reads.cluster.ready();
    await writeStatus(pass, { problems: [problem], deleting });
  } catch (second) {
    if (isUnavailable(second) || second instanceof StaleError) throw second;
    pass.invocation.log.warn("could not report a failure on the object", { error: second });
  }
  return { type: EventType.reconcileFailed, ...problem };
}
