// Calls the hooks that may take time or touch the world, each under a time limit, and checks what they return. Modules
// are loaded without a type check, so nothing that an author's code gives is taken on trust.
//
// view.ts makes the parent that every hook sees, outside.ts gives `reconcile` its `call` and `once`, validate.ts calls
// `validate`, and declared.ts keeps a function to the kinds that it declares. The hooks that only describe, such as
// `teardown`, are called where their answer is needed.
import type { ReadContext, ReadOptions } from "../../definition/function.ts";
import type { Kind } from "../../definition/kinds.ts";
import type { ChildFailure, LiveChildren, Observation, Outcome } from "../../definition/outcome.ts";
import type { Stage, Waiting } from "../../definition/stages.ts";
import { extraSecondsOf, reconcileSecondsOf } from "../../definition/time-limit.ts";
import { isRecord } from "../../json.ts";
import { type KindRef, type KubeObject, kindKey, kindOf } from "../../kube/objects.ts";
import { isChildOf } from "../../stored/index.ts";
import type { Pass, PlanContext } from "../context.ts";
import { StaleError } from "../problem.ts";
import type { Findings } from "../status/plan-conditions.ts";
import { announcer } from "./announce.ts";
import { requireDeclared } from "./declared.ts";
import { Outside, type Protect } from "./outside.ts";

const OUTCOME_FIELDS: readonly string[] = [
  "children",
  "independent",
  "inherited",
  "keep",
  "actions",
  "status",
  "conditions",
  "unsupported",
  "error",
  "requeueAfterSeconds",
] satisfies (keyof Outcome<unknown>)[];

export interface Answer {
  outcome: Outcome<unknown>;
  /** The objects that the function has read. */
  read: KubeObject[];
  /** Whether it has changed anything outside the cluster. */
  called: boolean;
}

/** Calls `reconcile`. What it throws becomes an outcome that leaves everything as it is. */
export async function callReconcile(pass: Pass, protect: Protect): Promise<Answer> {
  const { deadline } = pass.invocation;
  const { rawSpec: _, ...parent } = pass.view.stored;
  const read: KubeObject[] = [];
  const outside = new Outside(pass, protect);
  const reconcile = async (signal: AbortSignal): Promise<unknown> => {
    try {
      const work = outside.contextFor(signal);
      return await pass.fn.reconcile(parent, {
        ...readContext(pass, read),
        ...work,
        ...announcer(pass, work.call),
        signal,
      });
    } finally {
      await outside.finish();
    }
  };
  const seconds = reconcileSecondsOf(pass.fn);
  if (extraSecondsOf(pass.fn) > 0) deadline.makeRoomFor(seconds);
  const outcome = await deadline
    .runWithSignal(reconcile, { what: "reconcile", seconds })
    .then(asOutcome)
    .catch((error: unknown) => {
      if (error instanceof StaleError) throw error;
      return { error: error ?? new Error("reconcile threw nothing") };
    });
  return { outcome, read, called: outside.called };
}

function asOutcome(outcome: unknown = {}): Outcome<unknown> {
  if (!isRecord(outcome) || "kind" in outcome) {
    throw new Error("reconcile must return an object such as { children, status }");
  }
  const unknown = Object.keys(outcome).find((key) => !OUTCOME_FIELDS.includes(key));
  if (unknown) throw new Error(`reconcile returned "${unknown}", which is not part of an outcome`);
  return outcome;
}

export async function callWhileDeleting(pass: Pass): Promise<Observation<unknown>> {
  const observe = (): Observation<unknown> | Promise<Observation<unknown>> | undefined =>
    pass.fn.whileDeleting?.(pass.view.stored, readContext(pass, []));
  return (await pass.invocation.deadline.run(observe, { what: "whileDeleting", seconds: 10 })) ?? {};
}

/** Gives undefined once the cleanup is done. */
export async function callCleanup(pass: Pass, { name, cleanup, timeoutSeconds }: Stage): Promise<Waiting | undefined> {
  const { deadline, log, cleanedUp } = pass.invocation;
  const key = `${pass.marker.parent.uid}/${name}`;
  if (cleanedUp.has(key)) return undefined;
  deadline.makeRoomFor(timeoutSeconds);
  const run = (signal: AbortSignal): unknown =>
    cleanup?.({ signal, log, ...announcer(pass, async (_, send) => send(signal)) });
  const limit = { what: "the cleanup", seconds: timeoutSeconds };
  const result = await pass.actor.call(`cleanup ${name}`, () => deadline.runWithSignal(run, limit));
  if ((result as Partial<Waiting> | undefined)?.unmoor === "waiting") return result as Waiting;
  // `fetch` does not throw for a refusal, and a cleanup that returns its answer has not looked at it.
  if (result instanceof Response && !result.ok && result.status !== 404 && result.status !== 410) {
    throw new Error(`the cleanup's request was answered with HTTP ${result.status}`);
  }
  cleanedUp.add(key);
  return undefined;
}

/** The function's status and conditions, either of which it may compute from the children as they are now. */
export function callStatus(
  { marker, traits }: PlanContext,
  { status, conditions }: Observation<unknown>,
  children: KubeObject[],
  failures: ChildFailure[] = [],
): Findings {
  if (status !== undefined && !traits.writesStatus)
    throw new Error("the function gives a status, although ownsStatus is false");
  const byName = new Map<string, KubeObject>();
  for (const child of children.filter((each) => isChildOf(each, marker))) {
    // Of two with one name, the one in the parent's namespace is meant.
    const key = `${kindKey(kindOf(child))}/${child.metadata.name}`;
    if (!byName.has(key) || child.metadata.namespace === marker.parent.namespace) byName.set(key, child);
  }
  const live: LiveChildren = <T>(kind: Kind<T>, name: string) =>
    structuredClone(byName.get(`${kindKey(kind)}/${name}`)) as T | undefined;
  return {
    status: typeof status === "function" ? status(live, structuredClone(failures)) : status,
    conditions: typeof conditions === "function" ? conditions(live, structuredClone(failures)) : conditions,
  };
}

/** The function gets copies, and `given` collects the originals. */
function readContext({ fn, reads, marker, now, invocation }: Pass, given: KubeObject[]): ReadContext {
  const within = (kind: KindRef, options: ReadOptions = {}): ReadOptions => {
    requireDeclared(fn, kind, "read");
    return { ...options, namespace: options.namespace ?? marker.parent.namespace };
  };
  const handOut = <T>(objects: KubeObject[]): T[] => {
    for (const object of objects) given.push(object);
    return structuredClone(objects) as T[];
  };
  return {
    now,
    settings: fn.configured,
    log: invocation.log,
    serverVersion: reads.cluster.version,
    async discover(kind) {
      const resource = await reads.cluster.resource(kind);
      if (!resource) await reads.confirmNotServed();
      return resource;
    },
    async read<T>(kind: Kind<T>, name: string, options?: ReadOptions) {
      const object = await reads.read(kind, name, within(kind, options));
      return object && handOut<T>([object])[0];
    },
    async list(kind, selector, { allNamespaces, ...options } = {}) {
      if (allNamespaces && options.namespace) throw new Error("list takes a namespace or allNamespaces, but not both");
      const where = { ...within(kind, options), ...(allNamespaces && { namespace: undefined }) };
      return handOut(await reads.list(kind, { ...where, selector }));
    },
  };
}
