// The two loops in which each write depends on the answer to the one before, so planning and acting take turns.
import type { Action, ChildFailure } from "../../definition/outcome.ts";
import { describeRef, type KubeObject, objectKey, refTo } from "../../kube/objects.ts";
import { isChildOf } from "../../stored/index.ts";
import type { Pass } from "../context.ts";
import { ConflictError, type Problem, Reason, StaleError } from "../problem.ts";
import { planAction } from "./plan-action.ts";
import { type ChildPlan, planAfterRefusal, planChild, type WantedChild } from "./plan-child.ts";
import type { InputDigests } from "./plan-churn.ts";

export interface AppliedChildren {
  /** Those that existed, as they are now, and those that were made. */
  children: KubeObject[];
  failures: (Problem & ChildFailure)[];
  /** Whether any was made or adopted. */
  gained: boolean;
}

/** A create that finds its name taken, an adoption, taking over fields, and the apply itself or a replacement. */
const MAX_STEPS = 6;

/** Brings each child about, in the order given. */
export async function applyChildren(
  pass: Pass,
  wanted: WantedChild[],
  existing: KubeObject[],
  inputs: InputDigests,
): Promise<AppliedChildren> {
  const children = new Map(pass.remaining(existing).map((child) => [objectKey(refTo(child)), child]));
  const isOurs = (object: KubeObject | undefined): boolean => Boolean(object && isChildOf(object, pass.marker));
  const failures: AppliedChildren["failures"] = [];
  let gained = false;
  for (const child of wanted) {
    const ref = refTo(child.manifest);
    const before = children.get(objectKey(ref));
    // A new child may refer to the name that is taken, and would then use somebody else's Secret or Role.
    if (!before && failures.some(({ reason }) => reason === Reason.childConflict)) continue;
    const { live, problem } = await applyChild(pass, child, before, inputs);
    if (live) children.set(objectKey(ref), live);
    gained ||= isOurs(live) && !(isOurs(before) && before?.metadata.uid === live?.metadata.uid);
    if (!problem) continue;
    failures.push({ kind: ref.kind, namespace: ref.namespace, name: ref.name, ...problem });
    pass.reads.wakeOn(ref);
  }
  return { children: pass.remaining([...children.values()]), failures, gained };
}

async function applyChild(
  pass: Pass,
  child: WantedChild,
  existing: KubeObject | undefined,
  inputs: InputDigests,
): Promise<{ live?: KubeObject; problem?: ChildPlan["problem"] }> {
  const ref = refTo(child.manifest);
  let live = existing;
  let plan = planChild(pass, child, live, inputs);
  for (let step = 0; plan.write; step++) {
    if (step === MAX_STEPS) throw new StaleError(`${describeRef(ref)} kept changing`);
    const { write } = plan;
    try {
      live = await pass.actor.write(write);
      if (write.verb === "create" || write.verb === "update") return { live };
    } catch (error) {
      if (write.verb !== "create" || !(error instanceof ConflictError)) {
        plan = planAfterRefusal(child, write, error);
        continue;
      }
      pass.reads.forget(ref);
      live = await pass.reads.find(ref);
    }
    plan = planChild(pass, child, live, inputs);
  }
  return { live, problem: plan.problem };
}

/** Takes the function's actions in order, and says whether any linked an object to the parent. */
export async function applyActions(pass: Pass, actions: Action[] = []): Promise<{ linked: boolean }> {
  let linked = false;
  for (const action of actions) {
    const writes = planAction(pass, action);
    await pass.actor.run(writes);
    linked ||= action.action === "link" && writes.length > 0;
  }
  return { linked };
}
