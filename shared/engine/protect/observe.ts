import type { Members, Stage } from "../../definition/stages.ts";
import { type KubeObject, kindOf, objectKey, refTo } from "../../kube/objects.ts";
import type { ObserveContext } from "../context.ts";
import { isTerminating } from "../situation.ts";
import { type DeclaredTeardown, observeDeclared, observeMembers, withOptionalKinds } from "../teardown/observe.ts";
import { type KnownObjects, observeInventory } from "./observe-inventory.ts";
import { chooseHolds, type Guard } from "./plan-guards.ts";

export interface Protection extends DeclaredTeardown {
  known: KnownObjects;
  /** Set once this attempt has made sure of it. */
  witness?: KubeObject;
}

/** What a live parent has marked, and the teardown that it would have now. */
export async function observeProtection(context: ObserveContext): Promise<Protection> {
  const known = await observeInventory(context);
  const { stages, needed } = await observeDeclared(context, known.guarded);
  return { known, needed, stages: await Promise.all(stages.map((stage) => withoutIdleMembers(context, stage))) };
}

/** Optional members count as work only while there are any. */
async function withoutIdleMembers(context: ObserveContext, stage: Stage): Promise<Stage> {
  const isWork = async (members: Members): Promise<boolean> =>
    !members.optional || (await observeMembers(context, [members])).length > 0;
  const work = await Promise.all(stage.members.map(isWork));
  return { ...stage, members: stage.members.filter((_members, index) => work[index]) };
}

/** The needed inputs, and the members of later stages that a cascade could take too early. */
export async function observeGuards(context: ObserveContext, { stages, needed }: Protection): Promise<Guard[]> {
  const guards = new Map<string, Guard>();
  const found: Parameters<typeof chooseHolds>[1] = [];
  for (const [index, { name, members }] of stages.entries()) {
    const matters = index > 0 || (context.traits.stagesMayOverlap && stages.length > 1);
    found.push({ name, members: matters ? await observeMembers(context, withOptionalKinds(members)) : [] });
  }
  for (const { object, stage } of chooseHolds(context, found)) {
    if (!(await mayHoldIn(context, object.metadata.namespace))) continue;
    const plural = (await context.reads.cluster.resource(kindOf(object)))?.plural;
    guards.set(objectKey(refTo(object)), { object, stage, plural });
  }
  for (const { object, need } of needed) {
    const key = objectKey(refTo(object));
    guards.set(key, { object, ...guards.get(key), need });
  }
  return [...guards.values()];
}

/** A terminating namespace starts no teardown of a parent outside it, so a hold there would never end. */
export async function mayHoldIn(context: ObserveContext, namespace: string | undefined): Promise<boolean> {
  return namespace === context.marker.parent.namespace || !(await isTerminating(context, namespace));
}
