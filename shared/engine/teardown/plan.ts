// The writes of a teardown, in the order in which they come.
import type { KubeObject } from "../../kube/objects.ts";
import { HOLD_LABEL, hasOtherParents, type Progress, seal } from "../../stored/index.ts";
import type { PlanContext } from "../context.ts";
import { planMark, planRecords, planRemoval, planUnguard } from "../plan-common.ts";
import type { Write } from "../steps.ts";
import { memberNamespace, type StageState } from "./model.ts";

/**
 * The namespace controller gives up on a kind at its first held object, so it might never get to the parent. A parent
 * that is held itself waits for the teardown that holds it.
 */
export function planDeleteWithNamespace({ observed: object, resource }: PlanContext): Write[] {
  if (object.metadata.labels?.[HOLD_LABEL] === resource.plural) return [];
  return [{ verb: "delete", object, propagation: "Background", why: "its namespace is terminating", wakes: true }];
}

/** What else bears on a stage's deletes. */
export interface StageSurroundings {
  /** Whether the members' namespace is being deleted. */
  terminating: boolean;
  /** The uids of the members that another teardown holds for a stage that it has not reached. */
  heldElsewhere: ReadonlySet<string>;
}

export function planStage({ marker }: PlanContext, stage: StageState, surroundings: StageSurroundings): Write[] {
  return stage.members.flatMap(({ object, role, propagation }) => {
    // The namespace controller might never get to an awaited member either.
    const doomed = surroundings.terminating && object.metadata.namespace === memberNamespace(marker.parent);
    if (role === "awaited" && !doomed) return [];
    // The other teardown deletes it in its turn, so that both orders hold. Giving up a share deletes nothing.
    if (role !== "shared" && surroundings.heldElsewhere.has(object.metadata.uid)) return [];
    return planRemoval(object, marker, `stage ${stage.name}`, propagation);
  });
}

export function planProgress(context: PlanContext, { done, waiting, via }: Progress): Write[] {
  const progress = { done: done?.length ? done : undefined, waiting, via: via?.length ? via : undefined };
  const teardown = progress.done || waiting ? seal(context.parent, progress) : null;
  return planRecords(context, { teardown }, "teardown progress");
}

/** After the last stage: lets go of the children that no stage removed, the held members and the needed inputs. */
export function planLeftovers(
  { marker, remaining }: PlanContext,
  children: KubeObject[],
  guarded: KubeObject[],
): Write[] {
  const objects = new Map(remaining([...children, ...guarded]).map((object) => [object.metadata.uid, object]));
  return [...objects.values()].flatMap((object) =>
    // A shared child outlives this parent, and a mark left on it would cost a write at some later start.
    hasOtherParents(object, marker)
      ? planMark(object, marker, {}, "teardown is over: shared")
      : planUnguard(object, marker, "teardown is over"),
  );
}

/** The record of progress goes with the finalizer, unless the object does too. */
export function planFinalizerRemoval(context: PlanContext, why: string): Write[] {
  if (!context.hasFinalizer) return [];
  const stays = context.parent.metadata.finalizers?.some((name) => name !== context.fn.finalizer);
  return planRecords(context, { finalizer: false, teardown: stays ? null : undefined }, why);
}
