// Things that are made outside the cluster one time (G9). Start at `runOnce`, which lists the phases.
import { setTimeout as delay } from "node:timers/promises";
import type { OnceContext } from "../../definition/function.ts";
import { reconcileSecondsOf } from "../../definition/time-limit.ts";
import { isLabelValue } from "../../kube/selector.ts";
import { idempotencyKey, RESULTS_FIELD, type ResultRecord, resultIn, resultRecordsOf } from "../../stored/index.ts";
import { inTurn } from "../../turns.ts";
import type { Pass } from "../context.ts";
import { endsAttempt, type Problem, ProblemError, problemFrom, StaleError } from "../problem.ts";
import { doneRecord, doubtAbout, intentRecord, planResult } from "./plan.ts";

/** The pauses before further tries at storing a result, which exists nowhere else. */
const PAUSES_MS = [0, 200, 800, 2000];

export interface Once {
  name: string;
  effect(context: OnceContext): unknown;
  signal: AbortSignal;
  /** Puts the finalizer in place. */
  protect(): Promise<unknown>;
}

export async function runOnce(pass: Pass, { name, effect, signal, protect }: Once): Promise<unknown> {
  if (!name || !isLabelValue(name)) throw new Error(`once: the name ${JSON.stringify(name)} must be a label value`);
  if (!pass.traits.writesStatus || !pass.resource.subresources.includes("status")) throw noRoom(pass);

  // 1. An earlier attempt may have made it.
  const earlier = await settle(pass, name, signal);
  if (earlier?.state === "Done") return resultIn(earlier);

  // 2. Record the intent. That fails if the parent has changed, so of two passes only one goes on, and none after a delete.
  const key = earlier?.key ?? idempotencyKey(pass.marker, name);
  await inTurnOn(pass, async () => {
    await protect();
    signal.throwIfAborted();
    await pass.actor.write(planResult(pass, name, intentRecord(pass, key, new Date()), `${name} is to be made`));
  });
  if (!resultRecordsOf(pass.parent).has(name)) throw noRoom(pass);

  // 3. Make it. An effect that was stopped at the time limit may have got through, so its record stays as it is.
  const result = await pass.actor
    .call(`once ${name}`, () => effect({ key, signal }))
    .catch(async (error: unknown) => {
      if (!signal.aborted) await store(pass, name, { state: "Failed", key, until: new Date().toISOString() });
      throw error;
    });

  // 4. Store the result. It is given as later passes will read it.
  const done = doneRecord(key, result);
  await store(pass, name, done);
  return resultIn(done);
}

/** For a teardown, which has to know all that was made. It gives the reason why it cannot yet, if there is one. */
export async function settleResults(pass: Pass): Promise<Problem | undefined> {
  const { deadline } = pass.invocation;
  const limit = { what: "the look-up", seconds: reconcileSecondsOf(pass.fn) };
  try {
    for (const [name, { state }] of resultRecordsOf(pass.parent)) {
      if (state === "Done") continue;
      deadline.makeRoomFor(limit.seconds);
      const record = await deadline.runWithSignal((signal) => settle(pass, name, signal), limit);
      if (record?.state !== "Done") await pass.actor.write(planResult(pass, name, null, `${name} was not made`));
    }
    return undefined;
  } catch (error) {
    if (endsAttempt(error)) throw error;
    return problemFrom(error);
  }
}

/** The record, once it is certain. Unless it is Done, nothing has been made. */
async function settle(pass: Pass, name: string, signal: AbortSignal): Promise<ResultRecord | undefined> {
  const { fn, view, marker, actor } = pass;
  const record = resultRecordsOf(pass.parent).get(name);
  if (!record || record.state === "Done") return record;
  const { key = idempotencyKey(marker, name) } = record;
  const lookUp = fn.lookUp && Object.hasOwn(fn.lookUp, name) ? fn.lookUp[name] : undefined;
  const context = { key, signal, settings: fn.configured };
  const found = lookUp && (await actor.call(`look up ${name}`, () => lookUp(view.stored, context)));
  if (found !== undefined && found !== null) {
    const done = doneRecord(key, found);
    await store(pass, name, done);
    return done;
  }
  const doubt = doubtAbout(pass, name, record, Boolean(lookUp));
  if (doubt) throw new ProblemError(doubt);
  return record;
}

/** Stores a record whatever has become of the parent. If that has changed, the pass then starts again. */
function store(pass: Pass, name: string, record: ResultRecord): Promise<void> {
  const write = (anyVersion?: true): Promise<unknown> => {
    const why = record.state === "Done" ? `${name} has been made` : `${name} could not be made`;
    return pass.actor.write({ ...planResult(pass, name, record, why), anyVersion });
  };
  const insist = async ([pause, ...later]: number[]): Promise<unknown> => {
    await delay(pause);
    return write(true).catch((error: unknown) => {
      if (later.length > 0) return insist(later);
      pass.invocation.log.warn("could not store what has become of an outside effect", {
        name,
        key: record.key,
        error,
      });
      throw error;
    });
  };
  return inTurnOn(pass, () =>
    write().then(
      () => {},
      async () => {
        await insist(PAUSES_MS);
        throw new StaleError("the object changed during the pass");
      },
    ),
  );
}

/** Effects may run side by side, but each write to the parent has to follow on from the one before. */
export function inTurnOn<T>({ marker }: Pass, write: () => Promise<T>): Promise<T> {
  return inTurn(`writes to ${marker.parent.uid}`, write);
}

function noRoom({ resource }: Pass): Error {
  return new Error(
    `once needs status.${RESULTS_FIELD} in the CustomResourceDefinition of ${resource.kind}, and a status subresource that is the function's own. "unmoor install" brings a generated one up to date`,
  );
}
