// Functions that an object defines. Such an object is called a source, and resolve.ts turns it into a function that the
// rest of the engine runs like any other. This file is the pass over the source itself: it tells the watcher what to
// watch, reports what the function covers, and keeps a deleted source until all of that has been released.
import type { SourceStatus } from "../../definition/derive.ts";
import type { FunctionDefinition } from "../../definition/function.ts";
import { EventType } from "../../events/protocol.ts";
import { isDeleting, type KindRef, withoutVersion } from "../../kube/objects.ts";
import { messageOf } from "../../text.ts";
import type { Pass, Verdict } from "../context.ts";
import { reportInvalid } from "../converge/index.ts";
import { describePermission, type Permission } from "../rights.ts";
import { reportFailure, writeStatus } from "../status/index.ts";
import { observeCovered, observeRequirements, observeUnreleased } from "./observe.ts";
import {
  formerTargets,
  memberKindsOf,
  planReleaseWait,
  planSourceFinalizer,
  planSourceStatus,
  rightsDigest,
  subscriptionOf,
} from "./plan.ts";
import { deriveFunction, statusOfSource } from "./resolve.ts";

/** Even a pass that fails tells the watcher what to watch. */
export async function reconcileSource(pass: Pass): Promise<Verdict> {
  const { observed } = pass;
  const derived = isDeleting(observed) ? undefined : await deriveFunction(pass.fn, observed).catch(messageOf);
  const fn = typeof derived === "object" ? derived : undefined;
  const former = formerTargets(observed, fn);
  const work = (): Promise<Verdict> => {
    if (derived === undefined) return awaitRelease(pass, former);
    if (typeof derived === "object") return reportCoverage(pass, derived, former);
    const error = `${derived}. Until it is corrected, what it protects stays protected and no teardown of its goes on`;
    return reportInvalid(pass, { errors: [error] });
  };
  const verdict = await work().catch((error: unknown) => reportFailure(pass, error));
  return { ...verdict, subscription: subscriptionOf(observed, fn) };
}

async function reportCoverage(pass: Pass, fn: FunctionDefinition, former: KindRef[]): Promise<Verdict> {
  await pass.actor.run(planSourceFinalizer(pass, true));
  // No object of these kinds wakes the source, but a kind's coming and going does.
  for (const kind of [withoutVersion(fn.resource), ...memberKindsOf(fn)]) pass.reads.wake(kind, { names: [] });

  const covered = await observeCovered(pass, fn);
  const requirements = await observeRequirements(pass, fn);
  const rightsChecked = rightsDigest(pass, fn, requirements.permissions, covered);
  const missingRights = await reviewRights(pass, requirements.permissions, rightsChecked);
  const unreleased = await observeUnreleased(pass, former);

  const observation = { ...requirements, covered, unreleased, missingRights, rightsChecked };
  const { findings, verdict } = planSourceStatus(pass, fn, observation);
  await writeStatus(pass, findings);
  return verdict;
}

/** The permissions that unmoor lacks. While the digest stays the same, only those that it lacked are asked about. */
async function reviewRights(pass: Pass, permissions: Permission[], rightsChecked: string): Promise<string[]> {
  const before: SourceStatus = statusOfSource(pass.observed);
  const wasMissing = (permission: Permission): boolean =>
    before.missingRights?.includes(describePermission(permission)) ?? false;
  const doubtful = rightsChecked === before.rightsChecked ? permissions.filter(wasMissing) : permissions;
  const allowed = await pass.actor.reviewAccess(doubtful);
  return doubtful
    .filter((permission, index) => !(allowed[index] ?? !wasMissing(permission)))
    .map(describePermission)
    .sort();
}

async function awaitRelease(pass: Pass, kinds: KindRef[]): Promise<Verdict> {
  const unreleased = pass.hasFinalizer ? await observeUnreleased(pass, kinds) : [];
  if (unreleased.length === 0) {
    await pass.actor.run(planSourceFinalizer(pass, false));
    return { type: EventType.teardownCompleted };
  }
  const { findings, verdict } = planReleaseWait(pass, unreleased);
  await writeStatus(pass, findings);
  return verdict;
}
