// The writes that take a parent's marks, holds and finalizers off other objects where no teardown will.
import { describeRef, isDeleting, type KubeObject, refTo } from "../../kube/objects.ts";
import { managerOf } from "../../stored/keys.ts";
import { type Marker, markOf } from "../../stored/mark.ts";
import { appliedBy, canOwn, isOwnedBy } from "../../stored/ownership.ts";
import { progressOf } from "../../stored/progress.ts";
import { seal } from "../../stored/seal.ts";
import { isWitness, wasOrphaned } from "../../stored/witness.ts";
import type { PlanContext } from "../context.ts";
import { type Marking, planMark, planRecords, planUnguard } from "../plan-common.ts";
import type { Step, Write } from "../steps.ts";

/** The marks are the evidence of an orphan deletion. Without this record, a crash halfway would tear the rest down. */
export function planOrphanRecord(context: PlanContext): Write[] {
  if (!context.hasFinalizer) return [];
  return planRecords(context, { teardown: seal(context.parent, { orphaned: true }) }, "orphan deletion");
}

export function planOrphans(objects: KubeObject[], marker: Marker): Write[] {
  const unique = new Map(objects.map((object) => [object.metadata.uid, object]));
  return [...unique.values()].flatMap((object) => planUnmark(object, marker, { disown: true }, "orphan deletion"));
}

/** The parent's finalizer goes last, so that a crash leaves something to come back for. */
export function planUncovered(context: PlanContext, marked: KubeObject[]): Write[] {
  const why = "no longer covered";
  return [
    ...marked.flatMap((object) => planUnmark(object, context.marker, {}, why)),
    ...planRecords(context, { finalizer: false, inventory: null, teardown: null, conditions: null }, why),
  ];
}

/** Takes off all that is the parent's. The witness is unmoor's own object, so it is deleted instead. */
function planUnmark(object: KubeObject, marker: Marker, marking: Marking, why: string): Write[] {
  const witness = isWitness(refTo(object), marker) && markOf(object.metadata, marker);
  return witness ? [{ verb: "delete", object, why }] : planMark(object, marker, marking, why);
}

/** Releases what a vanished parent had marked, and tells each object why. */
export function planStrays(marked: KubeObject[], marker: Marker): Step[] {
  // A restored child may lack its owner too. But it also lacks our field manager, and keeps its mark to be adopted by.
  const orphaned = marked.some((object) => wasOrphaned(object, marker) && appliedBy(object, managerOf(marker)));
  return orphaned ? planOrphans(marked, marker) : marked.flatMap((object) => planStray(object, marker));
}

function planStray(object: KubeObject, marker: Marker): Step[] {
  const { child, held, shared } = markOf(object.metadata, marker) ?? {};
  // A shared child has its other parents, or else the garbage collector.
  if (shared && canOwn(marker.parent, refTo(object))) return planMark(object, marker, {}, "its parent is gone");
  // A child that the garbage collector is free to take, and will, is no stray.
  const collected = child && !held && (isDeleting(object) || isOwnedBy(object, marker));
  const writes = planUnguard(object, marker, "its parent vanished", collected ? undefined : true);
  if (writes.length === 0) return [];
  const message = `${describeRef(marker.parent)} vanished without a teardown, so this object was released from it`;
  const about = refTo(object);
  return [...writes, { verb: "event", from: marker.function, about, warning: true, reason: "ParentVanished", message }];
}

/** For children that were made while their parent's deletion began. `context` is undefined if the parent is gone. */
export function planLateCreates(context: PlanContext | undefined, created: KubeObject[]): Write[] {
  const [first] = created;
  if (!first) return [];
  if (context && markOf(first.metadata, context.marker)) {
    if (!isDeleting(context.observed)) return [];
    if (context.hasFinalizer) {
      // Teardown removes them in their turn. This write makes another pass, which has just missed them, look again.
      const progress = { ...progressOf(context.parent, context.fn.name), late: first.metadata.uid };
      return planRecords(context, { teardown: seal(context.parent, progress) }, "a child came late");
    }
  }
  return created
    .toReversed()
    .map((object) => ({ verb: "delete", object, propagation: "Background", anyVersion: true, why: "made too late" }));
}
