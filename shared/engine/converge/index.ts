// A pass over a live parent: bring about what its function wants. Start at `converge`, which lists the phases.
import type { Outcome } from "../../definition/outcome.ts";
import { type KubeObject, type Manifest, objectKey, refTo } from "../../kube/objects.ts";
import { entryFor, isChildOf } from "../../stored/index.ts";
import { type Pass, type Verdict, withStatus } from "../context.ts";
import { sameMeaning } from "../diff/meaning.ts";
import { type Answer, callReconcile, callStatus } from "../hooks/index.ts";
import { reviewOrder } from "../order/index.ts";
import { endsAttempt, type Problem, problemFrom, Reason, verdictOn } from "../problem.ts";
import { type Children, holdUnlisted, protect, settle } from "../protect/index.ts";
import { observeProtection, type Protection } from "../protect/observe.ts";
import type { KnownObjects } from "../protect/observe-inventory.ts";
import { hasGuards } from "../protect/plan-guards.ts";
import { releaseDeleted, releaseUndeclared } from "../release/index.ts";
import { expectingResult } from "../results/plan.ts";
import { writeOwnStatus, writeStatus } from "../status/index.ts";
import { statusWith } from "../status/plan.ts";
import { applyActions, applyChildren } from "./apply.ts";
import { observeChildren, observeWanted } from "./observe.ts";
import type { WantedChild } from "./plan-child.ts";
import { inputsOf } from "./plan-churn.ts";
import { prune } from "./prune.ts";

export async function converge(pass: Pass, warnings?: string[]): Promise<Verdict> {
  // 1. Learn what the parent has, and what its teardown would do.
  const protection = await observeProtection(pass);
  const { known } = protection;
  await releaseUndeclared(pass, known);

  // 2. Ask the function. The parent has to be protected before it changes anything outside the cluster.
  const answer = await callReconcile(pass, (forResult) => {
    if (forResult) protection.stages = expectingResult(pass, protection.stages);
    return protect(pass, protection, { listed: [], unlisted: known.children });
  });

  // 3. Bring its answer about, with the stages that follow from any new result. The status may hold what a call returned,
  // which the next pass could not get back.
  try {
    const hasNews = !sameMeaning(pass.parent.status, pass.observed.status);
    return await applyOutcome(pass, hasNews ? await observeProtection(pass, protection) : protection, answer, warnings);
  } catch (error) {
    if (answer.called) await saveStatus(pass, answer.outcome, known);
    throw error;
  }
}

async function applyOutcome(
  pass: Pass,
  before: Protection,
  { outcome, read }: Answer,
  warnings?: string[],
): Promise<Verdict> {
  const { known } = before;
  const { wanted, unserved } = await observeWanted(pass, before.stages, outcome.children ?? []);
  for (const { manifest } of wanted) pass.invocation.secrets.note(manifest);
  const existing = await observeChildren(pass, known, wanted, outcome.inherited);
  const failed = outcome.error !== undefined && !outcome.children;
  const toRecord = (objects: KubeObject[]): Children => ({ ...childrenToRecord(pass, known, objects, wanted), failed });

  // a. Protect the parent, and record the children before they are made.
  let protectedAs = await protect(pass, before, toRecord(existing));

  // b. Write the children, and take the function's actions.
  const writesBefore = pass.invocation.writes.length;
  const current = before.witness ? [...existing, before.witness] : existing;
  const { children, failures, taken } = await applyChildren(
    pass,
    wanted,
    current,
    inputsOf(pass, read),
    outcome.independent,
  );
  const untaken = await applyActions(pass, outcome.actions);
  const problems = [...(outcome.error === undefined ? [] : [problemFrom(outcome.error)]), ...unserved, ...failures];
  problems.push(...untaken);

  // c. Those writes may have made an input or a member, which needs its guard before the parent is called Ready.
  let protection = before;
  const hasWritten = pass.invocation.writes.length > writesBefore;
  if (hasWritten) pass.reads.forgetLists();
  if (hasWritten && hasGuards(pass, before.stages)) {
    protection = await observeProtection(pass, before);
    protectedAs = await protect(pass, protection, toRecord(children));
  }

  // d. Remove the children and the guards that are no longer wanted.
  const pruning = { protection, outcome, wanted, taken, complete: problems.length === 0 };
  problems.push(...(await prune(pass, ours(pass, children), toRecord(children).unlisted, pruning)));
  problems.push(...(await holdUnlisted(pass, protection, unlistedAmong(pass, children, wanted))));
  problems.push(...protectedAs.problems, ...(await settle(pass, protection, toRecord(children), protectedAs)));
  const ordering = await reviewOrder(pass, protectedAs.order);
  problems.push(...ordering.problems);

  // e. The teardown may follow from the status, and writing that wakes no pass, so it is protected beforehand.
  const findings = callStatus(pass, outcome, pass.remaining(children), failures);
  const writesSoFar = pass.invocation.writes.length;
  problems.push(...(await protectForStatus(pass, protection, findings.status, toRecord(children))));

  // f. Say how it went. With a new input or status the stages may differ, and the children's holds with them.
  const differs = protection.needed.length > before.needed.length || pass.invocation.writes.length > writesSoFar;
  const requeue = differs ? 0 : outcome.requeueAfterSeconds;
  await writeStatus(pass, {
    ...findings,
    unsupported: unsupportedIn(outcome),
    warnings,
    order: ordering.report,
    problems,
    reconciled: true,
    repeats: requeue === 0 ? "requeueAfterSeconds" : undefined,
  });
  return verdictOn(problems, requeue, protectedAs.order?.recheckSeconds);
}

/** The status is stored even if that fails. */
async function protectForStatus(
  pass: Pass,
  before: Protection,
  given: unknown,
  children: Children,
): Promise<Problem[]> {
  const status = statusWith(pass, given);
  if (!pass.fn.teardown || sameMeaning(status, pass.parent.status ?? {})) return [];
  const next = withStatus(pass, status);
  try {
    return (await protect(next, await observeProtection(next, before), children)).problems;
  } catch (error) {
    if (endsAttempt(error)) throw error;
    return [problemFrom(error)];
  }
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

/** A paused parent is protected, and loses nothing that it has. Its function is not asked. */
export async function convergePaused(pass: Pass, paused: string): Promise<Verdict> {
  await releaseDeleted(pass);
  const problems = await protectAsItIs(pass);
  await writeStatus(pass, { paused, problems });
  return verdictOn(problems);
}

/** A parent with an invalid spec keeps all that it has. If it is paused, it gets its finalizer as any paused one does. */
export async function reportInvalid(
  pass: Pass,
  { errors, warnings, paused }: { errors: string[]; warnings?: string[]; paused?: string },
): Promise<Verdict> {
  const problems: Problem[] = errors.map((message) => ({ reason: Reason.invalidSpec, message }));
  await releaseDeleted(pass);
  if (paused && !pass.hasFinalizer) problems.push(...(await protectAsItIs(pass)));
  await writeStatus(pass, { problems, warnings, paused });
  return verdictOn(problems);
}

async function protectAsItIs(pass: Pass): Promise<Problem[]> {
  const protection = await observeProtection(pass);
  const { known } = protection;
  await releaseUndeclared(pass, known);
  const children = await observeChildren(pass, known);
  const { problems } = await protect(pass, protection, childrenToRecord(pass, known, children, []));
  return [...problems, ...(await holdUnlisted(pass, protection, ours(pass, children)))];
}

function childrenToRecord(pass: Pass, known: KnownObjects, existing: KubeObject[], wanted: WantedChild[]): Children {
  const listed = wanted.map(({ manifest }) => entryFor(manifest));
  const stages = new Map(known.children.map((entry) => [objectKey(entry), entry.stage]));
  const unlisted = unlistedAmong(pass, existing, wanted).map((child) => ({
    ...entryFor(child),
    stage: stages.get(objectKey(refTo(child))),
  }));
  return { listed, unlisted, sharesFields: wanted.some(({ shared, manifest }) => shared && hasFields(manifest)) };
}

function unlistedAmong(pass: Pass, existing: KubeObject[], wanted: WantedChild[]): KubeObject[] {
  const keys = new Set(wanted.map(({ manifest }) => objectKey(refTo(manifest))));
  return ours(pass, existing).filter((child) => !keys.has(objectKey(refTo(child))));
}

function hasFields({ apiVersion: _version, kind: _kind, metadata, ...body }: Manifest): boolean {
  return Object.keys({ ...body, ...metadata.labels, ...metadata.annotations }).length > 0;
}

/** Those of the objects that are still there and are the parent's children. */
function ours(pass: Pass, objects: KubeObject[]): KubeObject[] {
  return pass.remaining(objects).filter((object) => isChildOf(object, pass.marker));
}

/** A function that only failed has not said what is unsupported, so its earlier word stands. */
function unsupportedIn({ error, ...rest }: Outcome<unknown>): Outcome<unknown>["unsupported"] {
  return rest.unsupported ?? (error !== undefined && Object.keys(rest).length === 0 ? undefined : []);
}
