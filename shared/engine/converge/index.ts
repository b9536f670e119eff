// A pass over a live parent: bring about what its function wants. Start at `converge`, which lists the phases.
import type { Outcome } from "../../definition/outcome.ts";
import { EventType } from "../../events/protocol.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { type Entry, entryFor, isChildOf } from "../../stored/index.ts";
import type { Pass, Verdict } from "../context.ts";
import { type Answer, callReconcile, callStatus } from "../hooks/index.ts";
import { type Problem, problemFrom, Reason, summary } from "../problem.ts";
import { applyGuards, protect } from "../protect/index.ts";
import { observeGuards, observeProtection, type Protection } from "../protect/observe.ts";
import type { KnownObjects } from "../protect/observe-inventory.ts";
import { guardEntry, hasGuards } from "../protect/plan-guards.ts";
import { releaseUndeclared } from "../release/index.ts";
import { writeOwnStatus, writeStatus } from "../status/index.ts";
import { applyActions, applyChildren } from "./apply.ts";
import { observeChildren, observeWanted } from "./observe.ts";
import { inputsOf } from "./plan-churn.ts";
import { planPrune, planPruneWitness } from "./plan-prune.ts";

export async function converge(pass: Pass, warnings?: string[]): Promise<Verdict> {
  // 1. Learn what the parent has, and what its teardown would do.
  const protection = await observeProtection(pass);
  const { known } = protection;
  await releaseUndeclared(pass, known);

  // 2. Ask the function. The finalizer has to be in place before it changes anything outside the cluster.
  const answer = await callReconcile(pass, () => protect(pass, protection, known.children, known.guarded));

  // 3. Bring its answer about. The status may hold what a call returned, which the next pass could not get back.
  try {
    return await applyOutcome(pass, protection, answer, warnings);
  } catch (error) {
    if (answer.called) await saveStatus(pass, answer.outcome, known);
    throw error;
  }
}

async function applyOutcome(
  pass: Pass,
  protection: Protection,
  { outcome, read }: Answer,
  warnings?: string[],
): Promise<Verdict> {
  const { known, stages } = protection;
  const { wanted, unserved } = await observeWanted(pass, stages, outcome.children ?? []);
  for (const { manifest } of wanted) pass.invocation.secrets.note(manifest);
  const existing = await observeChildren(pass, known, wanted, outcome.inherited);
  const guards = await observeGuards(pass, protection);

  // a. Record all that is about to be made or marked, so that a crash cannot leave anything unlisted.
  const entriesOf = (children: KubeObject[]): Entry[] =>
    [...ours(pass, children), ...wanted.map(({ manifest }) => manifest)].map(entryFor);
  await protect(pass, protection, entriesOf(existing), [...known.guarded, ...guards.map(guardEntry)]);

  // b. Write the children, the holds and the inputs' finalizers, and the function's actions.
  const current = protection.witness ? [...existing, protection.witness] : existing;
  const { children, failures, gained } = await applyChildren(pass, wanted, current, inputsOf(pass, read));
  await applyGuards(pass, guards, known.guarded, children);
  const { linked } = await applyActions(pass, outcome.actions);
  const problems = [...(outcome.error === undefined ? [] : [problemFrom(outcome.error)]), ...unserved, ...failures];

  // c. Remove what is no longer wanted, but only once all that replaces it is in place. Then record what is left.
  if (problems.length === 0) {
    await pass.actor.run(planPrune(pass, ours(pass, children), wanted, outcome));
    await pass.actor.run(planPruneWitness(pass, ours(pass, children), stages, entriesOf(children)));
  }
  await protect(pass, protection, entriesOf(children), guards.map(guardEntry));

  // d. Say how it went.
  const status = callStatus(pass, outcome, pass.remaining(children), failures);
  await writeStatus(pass, { ...status, unsupported: unsupportedIn(outcome), warnings, problems, reconciled: true });

  // Guards were chosen before the children were written, which wakes nobody. A new child or a link may need one too.
  const again = (gained || linked) && hasGuards(pass, stages);
  return verdictOn(problems, again ? 0 : outcome.requeueAfterSeconds);
}

/** Stores the function's status alone, whatever has become of the parent since it was read. */
async function saveStatus(pass: Pass, { status }: Outcome<unknown>, known: KnownObjects): Promise<void> {
  pass.invocation.deadline.addGrace();
  try {
    const children = typeof status === "function" ? pass.remaining(await observeChildren(pass, known)) : [];
    await writeOwnStatus(pass, callStatus(pass, { status }, children).status);
  } catch (error) {
    pass.invocation.log.warn("could not store the status that followed a call", { error });
  }
}

/** A paused parent gets its finalizer and keeps the guards that it has. Its function is not asked. */
export async function convergePaused(pass: Pass, paused: string): Promise<Verdict> {
  const protection = await observeProtection(pass);
  const { known } = protection;
  await releaseUndeclared(pass, known);
  const children = ours(pass, await observeChildren(pass, known));
  await protect(pass, protection, children.map(entryFor), known.guarded);
  await writeStatus(pass, { paused });
  return { type: EventType.reconcileCompleted };
}

/** A parent with an invalid spec keeps all that it has. */
export async function reportInvalid(
  pass: Pass,
  { errors, warnings, paused }: { errors: string[]; warnings?: string[]; paused?: string },
): Promise<Verdict> {
  const problems = errors.map((message) => ({ reason: Reason.invalidSpec, message }));
  await writeStatus(pass, { problems, warnings, paused });
  return verdictOn(problems);
}

/** Those of the objects that are still there and are the parent's children. */
function ours(pass: Pass, objects: KubeObject[]): KubeObject[] {
  return pass.remaining(objects).filter((object) => isChildOf(object, pass.marker));
}

/** A function that only failed has not said what is unsupported, so its earlier word stands. */
function unsupportedIn({ error, ...rest }: Outcome<unknown>): Outcome<unknown>["unsupported"] {
  return rest.unsupported ?? (error !== undefined && Object.keys(rest).length === 0 ? undefined : []);
}

function verdictOn(problems: Problem[], requeue?: number): Verdict {
  const requeueAfterSeconds = Number.isFinite(requeue) ? Math.max(Number(requeue), 0) : undefined;
  if (problems.length === 0) return { type: EventType.reconcileCompleted, requeueAfterSeconds };
  // A child's deletion wakes the parent, so waiting for that is no failure.
  const failed = problems.some(({ reason }) => reason !== Reason.childTerminating);
  const type = failed ? EventType.reconcileFailed : EventType.reconcileCompleted;
  return { type, ...summary(problems), requeueAfterSeconds };
}
