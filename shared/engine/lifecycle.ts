import type { Validation } from "../definition/function.ts";
import type { Unsupported } from "../definition/outcome.ts";
import { EventType } from "../events/protocol.ts";
import { isUnavailable } from "../kube/errors.ts";
import { isDeleting } from "../kube/objects.ts";
import { HOLD_LABEL, inventoryOf } from "../stored/index.ts";
import { type Report, summary } from "./conditions.ts";
import { viewOf } from "./parent.ts";
import { type Pass, StaleError, type Verdict } from "./pass.ts";
import { problemFrom, Reason } from "./problem.ts";
import { reconcile } from "./reconcile.ts";
import { unguard } from "./release.ts";
import { writeReport } from "./report.ts";
import { tearDown } from "./teardown.ts";
import { validate } from "./validate.ts";
import { wayOut } from "./waiting.ts";

/** Chooses what a pass is about. No path leads from a deletion timestamp to `reconcile`. */
export async function decide(pass: Pass): Promise<Verdict> {
  const { fn, observed } = pass;
  const view = viewOf(fn, observed);
  const skip = fn.skip?.(view.stored);
  if (skip) return leaveAlone(pass, skip);
  const paused = fn.paused?.(view.stored) || undefined;

  if (isDeleting(observed)) {
    if (!paused || !pass.hasFinalizer) return tearDown(pass, view);
    const deleting = { reason: "Paused", message: `teardown waits until the object is no longer paused: ${paused}` };
    await writeReport(pass, { paused, deleting });
    return { type: EventType.teardownWaiting, ...deleting };
  }
  if (await pass.isTerminating()) return followNamespace(pass);
  const { errors = view.invalid ? [view.invalid] : [], warnings }: Validation =
    fn.validate && !paused ? validate(fn, observed) : {};
  if (errors.length === 0) return reconcile(pass, view, paused, warnings);

  const problems = errors.map((message) => ({ reason: Reason.invalidSpec, message }));
  await writeReport(pass, { problems, paused, warnings });
  return { type: EventType.reconcileFailed, ...summary(problems) };
}

async function leaveAlone(pass: Pass, skip: true | Unsupported): Promise<Verdict> {
  const { children = [], guarded = [], finalizer } = inventoryOf(pass.observed, pass.fn.name) ?? {};
  await unguard(pass, [...children, ...guarded], "its parent is left alone");
  const unsupported = skip === true ? [] : [skip];
  // Not a Deleting condition, since whoever the object is left to may be writing that.
  if (finalizer && pass.hasFinalizer && isDeleting(pass.observed)) {
    const message = `${finalizer} was added before this object came to be left alone, and stays. ${wayOut(pass)}`;
    unsupported.push({ field: "metadata.finalizers", message });
  }
  if (unsupported.length > 0) await writeReport(pass, { skipped: true, unsupported });
  const message = skip === true ? undefined : `${skip.field}: ${skip.message}`;
  return { type: EventType.reconcileCompleted, reason: "Skipped", message };
}

/**
 * The namespace controller gives up on a kind at its first held object, so the parent might never get its deletion
 * timestamp. A parent that is itself held waits for the teardown that holds it.
 */
async function followNamespace(pass: Pass): Promise<Verdict> {
  const { observed, resource } = pass;
  const verdict = { type: EventType.reconcileCompleted, reason: "NamespaceTerminating" };
  if (observed.metadata.labels?.[HOLD_LABEL] === resource.plural) return verdict;
  const why = "its namespace is terminating";
  await pass.write({ verb: "delete", object: observed, propagation: "Background", why, wakes: true });
  return { ...verdict, requeueAfterSeconds: 0 };
}

/** Puts an error on the object. The finalizer stays, whatever went wrong. */
export async function reportFailure(pass: Pass, error: unknown): Promise<Verdict> {
  if (error instanceof StaleError) throw error;
  const problem = problemFrom(error);
  const report: Report = { problems: [problem] };
  if (isDeleting(pass.observed)) {
    const message = `teardown failed and is retried: ${problem.message}. ${wayOut(pass)}`;
    report.deleting = { reason: "InternalError", message };
  }
  try {
    // One API of the cluster may be down while the rest is up. If the report gets through, it was that.
    if (isUnavailable(error)) await pass.runtime.reader.ready();
    await writeReport(pass, report);
  } catch (second) {
    if (isUnavailable(second) || second instanceof StaleError) throw second;
    pass.runtime.log.warn("could not report a failure on the object", { error: second });
  }
  return { type: EventType.reconcileFailed, ...problem };
}
