import type { Stage, Waiting } from "../definition/stages.ts";
import { isDeleting, type KubeObject, kindKey, kindOf, refTo } from "../kube/objects.ts";
import { markKey, marksOn } from "../stored/index.ts";
import { planRemoval } from "./children.ts";
import { withTimeout } from "./context.ts";
import { type Pass, StaleError } from "./pass.ts";
import { entanglementOf, holdersOf } from "./peers.ts";
import { type Member, scopeOf } from "./stages.ts";
import type { Obstacle } from "./waiting.ts";

const DELETES_AT_ONCE = 8;

/** Does one stage's work, and gives what keeps it from ending, if anything does. */
export async function runStage(pass: Pass, stage: Stage, members: Member[]): Promise<Obstacle | undefined> {
  try {
    return await (stage.cleanup ? cleanUp(pass, stage) : removeMembers(pass, stage, members));
  } catch (error) {
    if (error instanceof StaleError) throw error;
    return { error };
  }
}

async function cleanUp(pass: Pass, { name, cleanup, timeoutSeconds }: Stage): Promise<Obstacle | undefined> {
  const { journal, runtime } = pass;
  const key = `${pass.marker.parent.uid}/${name}`;
  if (journal.cleanedUp.has(key)) return undefined;
  journal.writes.push({ verb: "call", target: `cleanup ${name}` });
  if (!runtime.writer) return undefined;
  const result = await withTimeout("the cleanup", timeoutSeconds, (signal) => cleanup?.({ signal, log: runtime.log }));
  if ((result as Partial<Waiting> | undefined)?.unmoor === "waiting") return { waiting: result as Waiting };
  // `fetch` does not throw for a refusal, and a cleanup that returns its answer has not looked at it.
  if (result instanceof Response && !result.ok && result.status !== 404 && result.status !== 410) {
    throw new Error(`the cleanup's request was answered with HTTP ${result.status}`);
  }
  journal.cleanedUp.add(key);
  return undefined;
}

async function removeMembers(pass: Pass, stage: Stage, members: Member[]): Promise<Obstacle | undefined> {
  const remove = async ({ object, deletes, propagation }: Member): Promise<Member[]> => {
    // The namespace controller gives up on a kind at its first held object, and may never get to this one.
    const { namespace } = object.metadata;
    const doomed = !deletes && namespace && namespace === scopeOf(pass) && (await pass.isTerminating(namespace));
    // It is left to a teardown that has to remove something else first, so that both orders hold.
    const deferred = pass.fn.derived && !isDeleting(object) && (await holdersOf(pass, object)).length > 0;
    const write =
      (deletes || doomed) && !deferred ? planRemoval(pass, object, `stage ${stage.name}`, propagation) : undefined;
    const after = write ? await pass.write(write) : object;
    return after && write?.verb !== "patch" ? [{ object: after, deletes }] : [];
  };
  const results: PromiseSettledResult<Member[]>[] = [];
  for (let start = 0; start < members.length; start += DELETES_AT_ONCE) {
    results.push(...(await Promise.allSettled(members.slice(start, start + DELETES_AT_ONCE).map(remove))));
  }
  const errors = results.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
  if (errors.length > 0) throw errors.find((error) => !(error instanceof StaleError)) ?? errors[0];
  const blockers = present(
    pass,
    results.flatMap((result) => (result.status === "fulfilled" ? result.value : [])),
  );
  for (const { object } of blockers) pass.observer.wakeOn(refTo(object));
  if (blockers.length === 0) return undefined;
  const objects = blockers.map(({ object }) => object);
  return { blockers: objects, ...(pass.fn.derived && (await entanglementOf(pass, objects))) };
}

export function childMember({ members }: Stage, object: KubeObject): Member {
  const key = kindKey(kindOf(object));
  const which = members.find(
    (each) => each.by === "children" && kindKey(each.kind) === key && each.names(object.metadata.name),
  );
  return { object, deletes: true, propagation: which?.propagation };
}

/** Each once. One that stays only because this very teardown needs it is as absent as it can get. */
export function present(pass: Pass, members: Member[]): Member[] {
  const unique = new Map(members.toReversed().map((member) => [member.object.metadata.uid, member]));
  return [...unique.values()]
    .reverse()
    .map((member) => ({ ...member, object: pass.latest(member.object) }))
    .filter(({ object }) => !staysOnlyAsInput(object, markKey(pass.marker)));
}

/** Other parents' needs count too, or two that need and remove the same input would wait for each other. */
function staysOnlyAsInput(object: KubeObject, ours: string): boolean {
  const { finalizers = [] } = object.metadata;
  const needs = marksOn(object.metadata).map(markKey);
  return isDeleting(object) && finalizers.includes(ours) && finalizers.every((name) => needs.includes(name));
}
