import type { FunctionDefinition } from "../definition/function.ts";
import type { Runtime } from "../engine/engine.ts";
import { marksOn } from "../engine/marks.ts";
import type { Notice } from "../events/codec.ts";
import { EventType, objectRefSchema, type Reply, type Trigger } from "../events/protocol.ts";
import { kindOf, type ObjectRef, objectKey } from "../kube/objects.ts";
import { handleTrigger } from "./dispatch.ts";
import { isNotOurs } from "./errors.ts";
import { logPass } from "./manual-report.ts";

/** These bound the work that one event can ask for. */
const MAX_TARGETS = 16;
const MAX_PASSES = 32;

/**
 * Answers an ApiServerSource event with the first outcome, or with nothing if it concerns no function here.
 * That source discards replies, so the follow-ups are delivered on the spot.
 */
export async function handleNotice(
  functions: readonly FunctionDefinition[],
  notice: Notice,
  runtime: Runtime,
): Promise<Reply | undefined> {
  let first: Reply | undefined;
  for (const trigger of triggersFor(functions, notice)) {
    try {
      const reply = await followThrough(functions, trigger, runtime);
      first ??= reply;
    } catch (error) {
      if (!isNotOurs(error)) throw error;
    }
  }
  return first;
}

async function followThrough(
  functions: readonly FunctionDefinition[],
  first: Trigger,
  runtime: Runtime,
): Promise<Reply> {
  for (let trigger = first, passes = 1; ; passes++) {
    const reply = await handleTrigger(functions, trigger, runtime);
    logPass(runtime, trigger, reply);
    const isFollowUp = reply.type === EventType.stageCompleted;
    const goesOn = isFollowUp || reply.data.requeueAfterSeconds === 0;
    if (!goesOn || passes === MAX_PASSES || !runtime.writer) return reply;
    const type = isFollowUp ? EventType.stageCompleted : EventType.resourceChanged;
    trigger = { ...first, type, hops: reply.hops, data: objectRefSchema.parse(reply.data) };
  }
}

/** For the object itself, for the parents whose mark it has, and for its owners. */
function triggersFor(functions: readonly FunctionDefinition[], notice: Notice): Trigger[] {
  const { object, marks, owners } = notice.data;
  const byKind = (ref: ObjectRef): [string, ObjectRef][] =>
    functions
      .filter(({ resource }) => resource.group === kindOf(ref).group && resource.kind === ref.kind)
      .filter(({ resource }) => resource.scope === "Cluster" || ref.namespace)
      .map(({ name, resource }) => [name, resource.scope === "Cluster" ? { ...ref, namespace: undefined } : ref]);
  const targets = [
    ...byKind(object),
    // Without the uid, or each child that the garbage collector takes would start a search for what its parent left.
    ...marksOn({ ...object, ...marks }).map((mark): [string, ObjectRef] => [
      mark.function,
      { ...mark.parent, uid: undefined },
    ]),
    ...owners.flatMap((owner) => byKind({ ...owner, namespace: object.namespace })),
  ];
  const triggers = new Map<string, Trigger>();
  for (const [name, data] of targets) {
    const key = `${name} ${objectKey(data)}`;
    if (triggers.has(key) || name !== (notice.function ?? name)) continue;
    triggers.set(key, { id: notice.id, source: notice.source, type: EventType.resourceChanged, function: name, data });
  }
  return [...triggers.values()].slice(0, MAX_TARGETS);
}
