// A pass over a parent that is being deleted. It works on the first stage that is not over, and on no other. Start at
// `tearDown`, which lists the phases; model.ts says what a teardown is.

import type { Stage } from "../../definition/stages.ts";
import { EventType } from "../../events/protocol.ts";
import { isRbac, type KubeObject, refTo } from "../../kube/objects.ts";
import { inventoryOf, isChildOf, isOrphanDeletion, isOwnedBy, isWitness, markedStage } from "../../stored/index.ts";
import type { Pass, Verdict } from "../context.ts";
import { applyActions } from "../converge/apply.ts";
import { observeChildren } from "../converge/observe.ts";
import { callCleanup, callStatus, callWhileDeleting } from "../hooks/index.ts";
import { findOrder, letGo } from "../order/index.ts";
import { planRetention } from "../plan-common.ts";
import { isWait, type Problem, problemFrom, StaleError, verdictOn } from "../problem.ts";
import { type KnownObjects, observeInventory } from "../protect/observe-inventory.ts";
import { planTurn } from "../protect/plan-guards.ts";
import { planInventory, withFormerStages } from "../protect/plan-inventory.ts";
import { releaseDisowned, releaseOrphans, releaseUndeclared, releaseWithoutTeardown } from "../release/index.ts";
import { remove } from "../remove.ts";
import { settleResults } from "../results/index.ts";
import { isTerminating } from "../situation.ts";
import { writeStatus } from "../status/index.ts";
import { type Findings, wayOut } from "../status/plan-conditions.ts";
import { removeSpentJobs, runJob } from "./job.ts";
import { isOver, memberNamespace, type Teardown } from "./model.ts";
import { confirmStillDue, type ObservedStage, observeDeclared, observeListed, observeTeardown } from "./observe.ts";
import { observeCycle } from "./observe-others.ts";
import {
  hasOtherFinalizers,
  planDeleteWithNamespace,
  planFinalizerRemoval,
  planLeftovers,
  planProgress,
  planStage,
} from "./plan.ts";
import { type Obstacle, planWait } from "./plan-wait.ts";

export async function tearDown(pass: Pass): Promise<Verdict> {
  // 1. Find the children, and rule out the deletions that have no stage to run.
  const known = await observeInventory(pass);
  await releaseUndeclared(pass, known);
  const listed = await observeListed(pass, known);
  const children = listed.filter((child) => isChildOf(child, pass.marker));
  if (isOrphanDeletion(pass.marker, pass.observed, children)) {
    await releaseOrphans(pass, known);
    await removeFinalizer(pass, "orphan deletion");
    return { type: EventType.teardownCompleted, reason: "Orphaned" };
  }
  if (!pass.hasFinalizer) {
    await releaseWithoutTeardown(pass, known);
    return { type: EventType.teardownCompleted };
  }

  // Since the parent was read, another pass may have removed the signs of an orphan deletion, or the mark of a retained
  // child. Before either, it writes to the parent.
  const isProved = rulesOutOrphaning(pass, known, children) && children.length === listed.length;
  if (!isProved) await confirmStillDue(pass, ({ orphaned }) => orphaned);
  await releaseDisowned(pass, children);

  // 2. The stages may follow from what was made outside the cluster, so that has to be known.
  const unsettled = await settleResults(pass);
  if (unsettled) return awaitResult(pass, unsettled);

  // 3. Ask the function for its stages and its status. A corrected inventory is stored now, because once some children
  // have gone, the watcher's count no longer shows that the stored one is short.
  const stages = withFormerStages(pass, (await observeDeclared(pass, known.guarded)).stages, known.children);
  if (known.rebuilt || known.undeclared.length > 0) {
    await pass.actor.run(planInventory(pass, stages, known.children, known.guarded));
  }
  const writesBefore = pass.invocation.writes.length;
  const findings = await askWhileDeleting(pass, known);
  // The first stage shares the hook's lists, unless one may have failed, or an action may have made a member.
  if (findings.problems?.length || pass.invocation.writes.length > writesBefore) pass.reads.forgetLists();
  await removeSpentJobs(pass, stages, known);

  // 4. Work on the first stage that is not over. The end of a stage is a reply of its own, whose follow-up goes on.
  const teardown = await observeTeardown(pass, stages, children);
  const { waiting, done: doneBefore = [] } = teardown.progress;
  const stage = currentStage(teardown);
  const done = stage?.work === "cleanup" ? [...doneBefore, stage.name] : doneBefore;
  if (stage) {
    const ended = teardown.stages.find((earlier) => earlier !== stage && earlier.name === waiting?.stage);
    if (ended) return completeStage(pass, ended, doneBefore);
    const obstacle = await runStage(pass, stage, stages, known);
    if (obstacle) {
      // A postponed member may be allowed to go ahead. This reads the later stages, which must otherwise be read in turn.
      const undone = await letGo(pass, await findOrder(pass, stages, known.children));
      return wait(pass, teardown, stage, obstacle, {
        ...findings,
        problems: [...(findings.problems ?? []), ...undone],
      });
    }
    const rest = await observeTeardown(pass, stages, children, stage.definition);
    // A Job is removed only after its success has been recorded, which takes one more pass.
    if (currentStage(rest) || stage.definition.job) return completeStage(pass, stage, done);
  }

  // 5. Every stage is over. The cleanups are recorded before their inputs are let go, lest one run again without them.
  if (known.guarded.length > 0 && done.length > 0) await pass.actor.run(planProgress(pass, { done }));
  const guarded = await pass.reads.findAll(known.guarded, { metadataOnly: true });
  await pass.actor.run(planLeftovers(pass, [...teardown.unstaged, ...guarded.filter((object) => !isRbac(object))]));
  await removeFinalizer(pass, "teardown is over", findings);
  // unmoor's own right to remove the finalizer may have come from one of these.
  await pass.actor.run(planLeftovers(pass, guarded.filter(isRbac)));
  // Until now, the mark has kept every stage's selector off a retained child.
  await pass.actor.run(planRetention(pass.remaining(teardown.unstaged), pass.marker));
  return { type: EventType.teardownCompleted };
}

export async function reportPausedTeardown(pass: Pass, paused: string): Promise<Verdict> {
  const deleting = { reason: "Paused", message: `teardown waits until the object is no longer paused: ${paused}` };
  await writeStatus(pass, { paused, deleting });
  return { type: EventType.teardownWaiting, ...deleting };
}

/** Starts the teardown of a live parent whose namespace is being deleted. */
export async function deleteWithNamespace(pass: Pass): Promise<Verdict> {
  const writes = planDeleteWithNamespace(pass);
  await pass.actor.run(writes);
  const again = writes.length > 0 && { requeueAfterSeconds: 0 };
  return { type: EventType.reconcileCompleted, reason: "NamespaceTerminating", ...again };
}

/** Whether the children prove what their absence would not: the witness is there, or none is due and one is still owned. */
function rulesOutOrphaning({ marker, observed, fn }: Pass, known: KnownObjects, children: KubeObject[]): boolean {
  if (children.some((child) => isWitness(refTo(child), marker))) return true;
  const namesAll = !known.rebuilt && !inventoryOf(observed, fn.name)?.lists;
  const hasNoWitness = namesAll && !known.children.some((entry) => isWitness(entry, marker));
  return hasNoWitness && children.some((child) => isOwnedBy(child, marker));
}

function currentStage({ stages, progress }: Teardown<ObservedStage>): ObservedStage | undefined {
  return stages.find((stage) => !isOver(stage, progress));
}

/** Does one stage's work, and gives what keeps it from ending, if anything does. */
async function runStage(
  pass: Pass,
  stage: ObservedStage,
  stages: Stage[],
  known: KnownObjects,
): Promise<Obstacle | undefined> {
  const { job } = stage.definition;
  try {
    if (!stage.complete) throw stage.error;
    switch (stage.work) {
      case "members":
        return await removeMembers(pass, stage, known);
      case "cleanup": {
        if (job) return await runJob(pass, { ...job, stage: stage.name }, stages, known);
        const waiting = await callCleanup(pass, stage.definition);
        return waiting && { is: "cleanup", ...waiting };
      }
    }
  } catch (error) {
    if (error instanceof StaleError) throw error;
    return { is: "error", error };
  }
}

async function removeMembers(pass: Pass, stage: ObservedStage, known: KnownObjects): Promise<Obstacle | undefined> {
  const awaits = stage.members.some(({ role }) => role === "awaited");
  const terminating = awaits && (await isTerminating(pass, memberNamespace(pass.marker.parent)));
  const blockers = await remove(pass, planStage(pass, stage, terminating), `stage ${stage.name}`);
  const recorded = inventoryOf(pass.observed, pass.fn.name)?.stages.find(({ name }) => name === stage.name);
  if (stage.definition.earlyDelete ?? recorded?.earlyDelete) await openStage(pass, stage, known);
  const left = pass.remaining(blockers);
  return left.length > 0 ? { is: "members", blockers: left, ...(await observeCycle(pass, left)) } : undefined;
}

/** `earlyDelete` has also guarded what the stage does not delete itself: awaited members, and its workloads' Pods. */
async function openStage(pass: Pass, { name, members }: ObservedStage, { guarded }: KnownObjects): Promise<void> {
  const awaited = new Set(members.flatMap(({ object, role }) => (role === "awaited" ? object.metadata.uid : [])));
  const all = new Set(members.map(({ object }) => object.metadata.uid));
  const objects = pass.remaining(await pass.reads.findAll(guarded, { metadataOnly: true }));
  const own = objects.filter(({ metadata }) =>
    all.has(metadata.uid) ? awaited.has(metadata.uid) : markedStage(metadata, pass.marker) === name,
  );
  await pass.actor.run(own.flatMap((object) => planTurn(pass, object, name)));
}

async function completeStage(pass: Pass, { name }: ObservedStage, done: string[]): Promise<Verdict> {
  await pass.actor.run(planProgress(pass, { done }));
  return { type: EventType.stageCompleted, stage: name };
}

async function wait(
  pass: Pass,
  { progress }: Teardown,
  { definition }: ObservedStage,
  obstacle: Obstacle,
  findings: Findings,
): Promise<Verdict> {
  const { deleting, problems, verdict, ...next } = planWait(pass, definition, obstacle, progress);
  // Status comes first, because it can usually be written even while a webhook refuses every other update.
  await writeStatus(pass, {
    ...findings,
    deleting,
    repeats: `teardown stage ${definition.name}`,
    problems: [...problems, ...(findings.problems ?? [])],
  });
  await pass.actor.run(planProgress(pass, next.progress));
  return obstacle.is === "members" && !pass.reads.hasSeenStatus ? { ...verdict, ignoresStatus: true } : verdict;
}

async function awaitResult(pass: Pass, problem: Problem): Promise<Verdict> {
  const message = `teardown has been waiting since ${pass.observed.metadata.deletionTimestamp} to learn what was made: ${problem.message}`;
  const deleting = { reason: "WaitingForResult", message: `${message}. ${wayOut(pass)}` };
  await writeStatus(pass, { deleting, problems: [problem] });
  const verdict = verdictOn([problem]);
  return isWait(problem) ? { ...verdict, type: EventType.teardownWaiting } : verdict;
}

/** A failure of `whileDeleting` is reported, and teardown goes on without it. */
async function askWhileDeleting(pass: Pass, known: KnownObjects): Promise<Findings> {
  if (!pass.fn.whileDeleting) return {};
  try {
    const observation = await callWhileDeleting(pass);
    const { actions, status, conditions, unsupported, error } = observation;
    const problems = await applyActions(pass, actions);
    const wantsChildren = typeof status === "function" || typeof conditions === "function";
    const children: KubeObject[] = wantsChildren ? await observeChildren(pass, known) : [];
    if (error !== undefined) problems.unshift(problemFrom(error));
    return { ...callStatus(pass, observation, children), unsupported, problems };
  } catch (error) {
    if (error instanceof StaleError) throw error;
    return { problems: [problemFrom(error)] };
  }
}

async function removeFinalizer(pass: Pass, why: string, findings: Findings = {}): Promise<void> {
  if (pass.hasFinalizer && hasOtherFinalizers(pass)) {
    // The object stays for somebody else, and should not go on saying that it waits for unmoor.
    const deleting = { reason: "DeletionCompleted", message: "teardown is over; other finalizers remain" };
    await writeStatus(pass, { ...findings, problems: [], deleting }).catch((error: unknown) => {
      if (error instanceof StaleError) throw error;
    });
  }
  await pass.actor.run(planFinalizerRemoval(pass, why));
}
