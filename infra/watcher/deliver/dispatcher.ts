import { randomUUID } from "node:crypto";
import { EventType, type Hints, type Reply, type Trigger, type Wake } from "../../../shared/events/protocol.ts";
import { describeRef, type KindRef, kindKey } from "../../../shared/kube/objects.ts";
import type { LogFields, Logger } from "../../../shared/log.ts";
import { Recent } from "../../../shared/recent.ts";
import { familyOf, type Instrument } from "../../../shared/telemetry/instrument.ts";
import { Brake } from "../queue/brake.ts";
import { type Cause, type Outcome, Scheduler } from "../queue/scheduler.ts";
import { needsRelease, type Parent, type WatchedFunction } from "../route/parent.ts";
import { Router, type RouterListener } from "../route/router.ts";
import type { Scope } from "../route/scope.ts";
import { Subscriptions } from "../route/subscriptions.ts";
import { type Change, matchesWake } from "../route/wake-index.ts";
import type { Timing } from "../timing.ts";
import { RejectedError } from "./sender.ts";

export interface DispatcherOptions {
  functions: readonly WatchedFunction[];
  send(trigger: Trigger): Promise<Reply>;
  apiVersionOf(fn: WatchedFunction): string;
  namespacesAreCurrent(): boolean;
  /** A reply has named this kind. */
  follow(kind: KindRef): void;
  /** Derived functions want these kinds watched, and `relist` listed again. */
  want(kinds: KindRef[], relist: KindRef[]): void;
  onEvent?(event: Trigger | Reply): void;
  concurrency: number;
  resyncMs: number;
  scope?: Scope;
  instrument?: Instrument;
  timing: Timing;
  log: Logger;
}

/** What happened while one invocation was in flight. Only its reply can tell what of that needs an answer. */
interface Flight {
  wakes: { cause: Cause; echo?: string }[];
  /** Every change, since the reply may name inputs that were not known before. */
  changes: (Change | string)[];
}

const SOURCE = "/unmoor/watcher";
const FLIGHT_LOG_SIZE = 2_000;
const ECHO_AGE_MS = 60_000;
const MAX_ECHOES = 10_000;
const MAX_COUNTING = 1_000;
const MAX_HINTED_KINDS = 200;

/** Turns wakes into triggers, and replies into the next step. It does no input or output itself. */
export class Dispatcher {
  readonly router: Router;
  readonly scheduler: Scheduler<Parent>;
  readonly subscriptions: Subscriptions;
  readonly #options: DispatcherOptions;
  readonly #flights = new Map<Parent, Flight>();
  readonly #echoes = new Recent<string, true>(ECHO_AGE_MS, MAX_ECHOES);
  readonly #followUps = new Map<Parent, Reply>();
  readonly #braked = new Map<Parent, Brake>();
  /** Brakes that are only counting. */
  readonly #counting: Recent<Parent, Brake>;
  /** Their next generation is the function's own doing, which must end neither a brake nor a back-off. */
  readonly #selfEdited = new WeakSet<Parent>();
  #deliveryFailing = false;

  constructor(options: DispatcherOptions) {
    const { functions, concurrency, resyncMs, timing } = options;
    this.#options = options;
    this.#counting = new Recent(timing.brakeWindowMs, MAX_COUNTING);
    this.scheduler = new Scheduler({
      run: (parent) => (parent.live ? this.#reconcile(parent) : this.#release(parent)),
      lockOf: ({ fn, namespace = "", name }) => `${fn.name}/${namespace}/${name}`,
      lanes: functions.map(({ name }) => name),
      laneOf: ({ fn }) => familyOf(fn.name),
      ...{ concurrency, resyncMs, timing },
    });
    const listener: RouterListener = {
      wake: (parent, cause, echo) => this.#wake(parent, cause, echo),
      missing: (parent) => this.scheduler.wake(parent, "background", timing.leftoverGraceMs),
      gone: (parent) => {
        this.scheduler.forget(parent);
        this.#followUps.delete(parent);
        this.#takeBrake(parent);
        this.subscriptions.end(parent);
      },
      counted: (fn) => this.subscriptions.counted(fn),
      unclaimed: (mark, kind) => this.subscriptions.adopt(mark, kind),
      seen: (change) => {
        for (const { changes } of this.#flights.values()) if (changes.length < FLIGHT_LOG_SIZE) changes.push(change);
      },
    };
    this.router = new Router(functions, listener, options.scope);
    this.subscriptions = new Subscriptions({
      ...options,
      router: this.router,
      wake: (source) => this.#wake(source, "related"),
    });
  }

  #wake(parent: Parent, cause: Cause, echo?: string): void {
    if (parent.foreign) return;
    if (echo && this.#echoes.take(echoKey(parent, echo))) return;
    const flight = this.#flights.get(parent);
    if (flight && flight.wakes.length < FLIGHT_LOG_SIZE) {
      flight.wakes.push({ cause, echo });
      return;
    }
    const own = cause === "spec" && this.#selfEdited.delete(parent) && !parent.live?.deleting;
    if (cause === "spec" && !own) this.#takeBrake(parent);
    this.scheduler.wake(parent, own ? "related" : cause);
  }

  isBraked(parent: Parent): boolean {
    return this.#braked.has(parent);
  }

  #takeBrake(parent: Parent): Brake | undefined {
    const brake = this.#braked.get(parent) ?? this.#counting.take(parent);
    this.#braked.delete(parent);
    return brake;
  }

  async #release(parent: Parent): Promise<Outcome> {
    if (!needsRelease(parent) || !this.router.mayRelease(parent)) return { finished: true };
    parent.released = true;
    const answer = await this.#invoke(parent);
    const failure = failureOf(answer);
    if (failure) parent.released = false;
    return { failure, finished: true };
  }

  async #reconcile(parent: Parent): Promise<Outcome> {
    const flight: Flight = { wakes: [], changes: [] };
    this.#flights.set(parent, flight);
    const answer = await this.#invoke(parent);
    this.#flights.delete(parent);
    const reply = answer instanceof Error ? undefined : answer;
    if (reply?.type === EventType.teardownCompleted) parent.leftInOrder = true;
    if (!parent.live || parent.foreign) return { finished: true };

    const outcome = reply ? this.#pace(parent, reply) : { brakeMs: this.#braked.get(parent)?.delayMs };
    if (reply?.data.wakeOn) this.#register(parent, reply.data.wakeOn, flight);
    if (reply?.data.subscription) this.subscriptions.update(parent, reply.data.subscription);
    if (reply && editsOwnSpec(reply)) this.#selfEdited.add(parent);
    const echoes = new Set(reply?.data.writes?.flatMap(({ echo }) => echo ?? []));
    const arrived = new Set(flight.wakes.map(({ echo }) => echo));
    for (const echo of echoes) if (!arrived.has(echo)) this.#echoes.set(echoKey(parent, echo), true);
    for (const { cause, echo } of flight.wakes) if (!echo || !echoes.has(echo)) this.#wake(parent, cause);
    return { failure: failureOf(answer), ...outcome };
  }

  /** An input may have changed after the function read it, and before this reply named it. */
  #register(parent: Parent, wakes: Wake[], flight: Flight): void {
    if (JSON.stringify(wakes) === JSON.stringify(this.router.wakes.of(parent))) return;
    this.router.wakes.set(parent, wakes);
    for (const wake of wakes) this.#options.follow(wake);
    if (wakes.length > 0 && flight.changes.length >= FLIGHT_LOG_SIZE) flight.wakes.push({ cause: "related" });
    for (const change of flight.changes) {
      if (typeof change === "string") {
        if (wakes.some((wake) => kindKey(wake) === change)) flight.wakes.push({ cause: "related" });
      } else if (!change.echo.startsWith(`${parent.uid}:`) && wakes.some((wake) => matchesWake(wake, change))) {
        flight.wakes.push({ cause: "related", echo: change.echo });
      }
    }
  }

  #pace(parent: Parent, reply: Reply): Outcome {
    const { log, timing } = this.#options;
    const brake = this.#takeBrake(parent) ?? new Brake(timing);
    const before = brake.loop;
    // A source's counts come back to the same values as its objects come and go, which is no loop.
    const writes = reply.data.writes?.filter(({ verb }) => !parent.fn.derive || verb !== "status");
    brake.observe({ ...reply, data: { ...reply.data, writes } });
    if (brake.loop) this.#braked.set(parent, brake);
    else if (brake.isCounting) this.#counting.set(parent, brake);
    if (Boolean(brake.loop) !== Boolean(before)) {
      const fields = { function: parent.fn.name, object: describeRef(reply.data), ...(brake.loop ?? before) };
      if (before) log.info("hot loop ended", fields);
      else log.warn("hot loop braked", fields);
    }

    const followUp = reply.type === EventType.stageCompleted;
    if (followUp) this.#followUps.set(parent, reply);
    else this.#followUps.delete(parent);
    // After a loop, one more pass without the hint takes the report off the object.
    const seconds = followUp || (before && !brake.loop) ? 0 : reply.data.requeueAfterSeconds;
    const wishes = [seconds === undefined ? undefined : seconds * 1000, brake.probeMs].filter((ms) => ms !== undefined);
    const requeueMs = wishes.length > 0 ? Math.min(...wishes) : undefined;
    return { brakeMs: brake.delayMs, requeueMs, followUp, wrote: writes?.some(({ verb }) => verb !== "call") };
  }

  async #invoke(parent: Parent): Promise<Reply | Error> {
    const { send, onEvent, log, instrument } = this.#options;
    const trigger = this.#triggerFor(parent);
    const teardown = !parent.live || parent.live.deleting;
    try {
      log[teardown ? "info" : "debug"]("event sent", fieldsOf(trigger));
      onEvent?.(trigger);
      // In a terminating namespace, it is the function that deletes the parent.
      if (this.router.isTerminating(parent.namespace ?? "")) parent.deletingSince ??= Date.now();
      const reply = await (instrument?.delivery?.(trigger, send, parent) ?? send(trigger));
      this.#deliveryFailing = false;
      const { reason, message: detail, writes = [] } = reply.data;
      const notable = teardown || writes.length > 0 || reply.type.startsWith("dev.unmoor.teardown.");
      const level = reply.type === EventType.reconcileFailed ? "warn" : notable ? "info" : "debug";
      const details = { function: parent.fn.name, inreplyto: trigger.id, reason, detail, writes: writes.length };
      log[level]("reply received", Object.assign(fieldsOf(reply), details));
      onEvent?.(reply);
      return reply;
    } catch (error) {
      // An outage fails every object's event, over and over.
      log[this.#deliveryFailing ? "debug" : "warn"]("delivery failed; retrying", { ...fieldsOf(trigger), error });
      this.#deliveryFailing = true;
      return error instanceof Error ? error : new Error(String(error));
    }
  }

  #triggerFor(parent: Parent): Trigger {
    const { fn, namespace, name, uid } = parent;
    const hints: Hints = { marked: parent.marked };
    if (namespace && this.#options.namespacesAreCurrent() && !this.router.isTerminating(namespace)) {
      hints.namespaceActive = true;
    }
    if (fn.derived && !fn.derived.selector) hints.kinds = fn.manages.slice(0, MAX_HINTED_KINDS);
    const loop = this.#braked.get(parent)?.loop;
    if (loop) hints.loop = loop;
    const data = { apiVersion: this.#options.apiVersionOf(fn), kind: fn.resource.kind, namespace, name, uid, hints };
    const followUp = this.#followUps.get(parent);
    if (!followUp) {
      const type = EventType.resourceChanged;
      return { id: randomUUID(), source: SOURCE, type, function: fn.name, data };
    }
    // The stage's deletions may not have come through the watch yet.
    const unseen = (followUp.data.writes ?? []).filter(
      ({ echo }) => echo?.endsWith(":gone") && this.#echoes.has(echoKey(parent, echo)),
    );
    hints.marked = Math.max(parent.marked - unseen.length, 0);
    hints.resourceVersion = parent.live?.resourceVersion;
    Object.assign(data, { stage: followUp.data.stage });
    return { ...followUp, type: EventType.stageCompleted, function: fn.name, data };
  }
}

/** Per parent, because one parent's write to a shared object is news to the others. */
function echoKey({ fn, uid }: Parent, echo: string): string {
  return `${fn.name} ${uid} ${echo}`;
}

/** Such a write comes without an echo, because the function wants to see its result. */
function editsOwnSpec({ data }: Reply): boolean {
  return (data.writes ?? []).some(
    ({ target, fields, echo }) =>
      !echo && target === describeRef(data) && fields?.some((field) => /^spec\b/.test(field)),
  );
}

function failureOf(answer: Reply | Error): Outcome["failure"] {
  if (answer instanceof Error) return answer instanceof RejectedError ? "failed" : "unreachable";
  return answer.type === EventType.reconcileFailed ? "failed" : undefined;
}

function fieldsOf({ type, id, data, function: name }: Trigger | Reply): LogFields {
  return { type, function: name, object: describeRef(data), stage: "stage" in data ? data.stage : undefined, id };
}
