import type { Stage } from "../definition/stages.ts";
import { EventType } from "../events/protocol.ts";
import { type KubeObject, refTo } from "../kube/objects.ts";
import {
  hasOtherParents,
  isChildOf,
  isOrphanDeletion,
  type Progress,
  progressOf,
  recordKey,
  seal,
  wasDisowned,
} from "../stored/index.ts";
import { applyActions } from "./actions.ts";
import { observation } from "./ask.ts";
import { observeChildren } from "./children.ts";
import type { Report } from "./conditions.ts";
import { readContext, withTimeout } from "./context.ts";
import { planTie } from "./marking.ts";
import type { View } from "./parent.ts";
import { type Pass, StaleError, type Verdict } from "./pass.ts";
import { problemFrom } from "./problem.ts";
import { type Known, loadInventory } from "./rebuild.ts";
import { recallChildren, rememberChildren } from "./recall.ts";
import { record } from "./record.ts";
import { relayParent } from "./relay.ts";
import { orphan, readEntries, releaseUndeclared, unguard } from "./release.ts";
import { writeReport } from "./report.ts";
import { childMember, present, runStage } from "./run-stage.ts";
import { describeTeardown, foreignMembers, hasStandingWork, type Member, REMAINING, stageOfChild } from "./stages.ts";
import { describeWait } from "./waiting.ts";

/** A pass over an object that is being deleted. It works on the first stage that is not absent, and on no other. */
export async function tearDown(pass: Pass, view: View): Promise<Verdict> {
  const known = await loadInventory(pass);
  await releaseUndeclared(pass, known);
  const recalled = recallChildren(pass, known);
  const children = (recalled ?? (await readEntries(pass, known.children))).filter((child) =>
    isChildOf(child, pass.marker),
  );
  if (isOrphanDeletion(pass.marker, pass.observed, children)) {
    await orphan(pass, known, pass.hasFinalizer ? await allMembers(pass, view, known) : []);
    return finish(pass, "Orphaned");
  }
  if (!pass.hasFinalizer) {
    // Either teardown is over, or it never had work, or somebody took the finalizer off. A hold would now never end.
    await unguard(pass, [...known.children, ...known.guarded], "its parent has no teardown left");
    return { type: EventType.teardownCompleted };
  }

  const plan = await describeTeardown(pass, view, known.guarded);
  const { stages } = plan;
  // Once some children have gone, the watcher's count no longer shows that the stored inventory is short.
  if (known.rebuilt) await record(pass, plan, known.children, known.guarded);
  if (recalled && hasStandingWork(stages)) throw new StaleError("these stages need the children as they are now");
  const report = await observeDeleting(pass, view, known);
  const progress = progressOf(pass.observed, pass.fn.name);
  const done = new Set(progress.done);
  const all = [...stages, REMAINING];
  const stageOf = (child: KubeObject): Stage | undefined =>
    wasDisowned(child, pass.marker) ? undefined : stageOfChild(pass, stages, refTo(child));
  const membersOf = async (stage: Stage): Promise<Member[]> => {
    const own = children.filter((child) => stageOf(child) === stage);
    return present(pass, [...own.map((child) => childMember(stage, child)), ...(await foreignMembers(pass, stage))]);
  };
  /** The stage that has just come to its end. */
  let completed: string | undefined;

  for (const stage of all) {
    const members = await membersOf(stage).catch((error: unknown) => ({ error }));
    const pending = stage.cleanup ? !done.has(stage.name) : !Array.isArray(members) || members.length > 0;
    if (!pending) {
      if (progress.waiting?.stage === stage.name) completed = stage.name;
      continue;
    }
    if (completed) {
      await saveProgress(pass, { done: [...done] });
      const absent = all.slice(0, all.indexOf(stage));
      rememberChildren(
        pass,
        children.filter((child) => !absent.some((earlier) => earlier === stageOf(child))),
      );
      if (recalled) relayParent(pass);
      return { type: EventType.stageCompleted, stage: completed };
    }
    const obstacle = Array.isArray(members) ? await runStage(pass, stage, members) : members;
    if (obstacle) {
      const since = progress.waiting?.stage === stage.name ? progress.waiting.since : undefined;
      const wait = describeWait(pass, stage, obstacle, since);
      // Status first: it can usually be written even while a webhook refuses every other update.
      await writeReport(pass, { ...report, ...wait.report, problems: [...wait.problems, ...(report.problems ?? [])] });
      const via = "via" in obstacle ? obstacle.via : undefined;
      await saveProgress(pass, { done: [...done], waiting: { stage: stage.name, since: wait.since }, via });
      return wait.verdict;
    }
    if (stage.cleanup) done.add(stage.name);
    completed = stage.name;
  }

  // A cleanup that ran again after its inputs were let go would have to do without them.
  if (known.guarded.length > 0 && done.size > 0) await saveProgress(pass, { done: [...done] });
  for (const child of children.filter((each) => !stageOf(each) && hasOtherParents(each, pass.marker))) {
    // It outlives this parent, and a mark left on it would cost a write at some later start.
    const write = planTie(pass.latest(child), pass.marker, {}, "teardown is over: shared");
    if (write) await pass.write(write);
  }
  const left = children.filter((child) => !stageOf(child)).map(refTo);
  await unguard(pass, [...left, ...known.guarded], "teardown is over");
  return finish(pass, undefined, report);
}

/** An orphan deletion must end even if the stages cannot be worked out. */
async function allMembers(pass: Pass, view: View, known: Known): Promise<KubeObject[]> {
  try {
    const { stages } = await describeTeardown(pass, view, known.guarded);
    return (await Promise.all(stages.map((stage) => foreignMembers(pass, stage)))).flat().map(({ object }) => object);
  } catch (error) {
    pass.runtime.log.debug("cannot list the members of an orphaned object", { error });
    return [];
  }
}

async function observeDeleting(pass: Pass, { stored }: View, known: Known): Promise<Report> {
  const { fn } = pass;
  if (!fn.whileDeleting) return {};
  try {
    const result = (await withTimeout("whileDeleting", 10, () => fn.whileDeleting?.(stored, readContext(pass)))) ?? {};
    await applyActions(pass, result.actions);
    const problems = result.error === undefined ? [] : [problemFrom(result.error)];
    const looks = typeof result.status === "function" || typeof result.conditions === "function";
    const live = looks ? await observeChildren(pass, known, []) : new Map();
    return { ...observation(pass, result, live), unsupported: result.unsupported, problems };
  } catch (error) {
    if (error instanceof StaleError) throw error;
    return { problems: [problemFrom(error)] };
  }
}

function saveProgress(pass: Pass, { done, waiting, via }: Progress): Promise<void> {
  const progress = { done: done?.length ? done : undefined, waiting, via: via?.length ? via : undefined };
  const text = progress.done || waiting ? seal(pass.parent, progress) : undefined;
  return pass.writeMetadata({ annotations: { [recordKey("teardown", pass.fn.name)]: text } }, "teardown progress");
}

async function finish(pass: Pass, reason?: string, report: Report = {}): Promise<Verdict> {
  const others = pass.parent.metadata.finalizers?.some((name) => name !== pass.fn.finalizer);
  if (pass.hasFinalizer && others) {
    // The object stays for somebody else, and must not go on saying that it waits for us.
    const deleting = { reason: "DeletionCompleted", message: "teardown is over; other finalizers remain" };
    await writeReport(pass, { ...report, problems: [], deleting }).catch((error: unknown) => {
      if (error instanceof StaleError) throw error;
    });
  }
  const annotations = others && pass.hasFinalizer ? { [recordKey("teardown", pass.fn.name)]: undefined } : {};
  await pass.writeMetadata({ finalizer: false, annotations }, reason ? "orphan deletion" : "teardown is over");
  return { type: EventType.teardownCompleted, reason };
}
