import { baseFunctionOf, EventType, type Reply, type Trigger, type Wake } from "../../../shared/events/protocol.ts";
import type { Instrument } from "../../../shared/instrument.ts";
import type { KindRef } from "../../../shared/kube/objects.ts";
import type { Logger } from "../../../shared/log.ts";
import { Brakes, type RunResult, type WakeCause, WorkQueue } from "../queue/index.ts";
import {
  needsRelease,
  type Parent,
  Router,
  type RouterListener,
  type Scope,
  Subscriptions,
  type WatchedFunction,
} from "../route/index.ts";
import type { Timing } from "../timing.ts";
import { EventLog } from "./event-log.ts";
import { RejectedError } from "./sender.ts";
import { triggerFor } from "./trigger.ts";
import { WakeFilter } from "./wake-filter.ts";

export interface DispatcherOptions {
  functions: readonly WatchedFunction[];
  send(trigger: Trigger): Promise<Reply>;
  apiVersionOf(fn: WatchedFunction): string;
  /** A reply has named an input of this kind, so it matters when the kind becomes served or unserved. */
  follow(kind: KindRef): void;
  /** Derived functions need these kinds watched, and those in `relist` listed again. */
  subscribe(kinds: KindRef[], relist: KindRef[]): void;
  concurrency: number;
  resyncMs: number;
  scope?: Scope;
  instrument?: Instrument;
  timing: Timing;
  log: Logger;
}

type Failure = Pick<RunResult, "failure" | "retryMs">;

/** Queues the parents that the router wakes, sends each its event, and acts on the reply. It opens no connection itself. */
export class Dispatcher {
  readonly router: Router;
  readonly queue: WorkQueue<Parent>;
  readonly brakes: Brakes<Parent>;
  readonly subscriptions: Subscriptions;
  readonly #options: DispatcherOptions;
  readonly #log: EventLog;
  readonly #filter = new WakeFilter();
  /** The replies that completed a stage. Each is sent back as its parent's next event, until that has been answered. */
  readonly #followUps = new Map<Parent, Reply>();
  /** The parents whose next generation will be their function's own edit, which must end neither a brake nor a back-off. */
  readonly #selfEdited = new WeakSet<Parent>();

  constructor(options: DispatcherOptions) {
    const { functions, concurrency, resyncMs, timing, log } = options;
    this.#options = options;
    this.#log = new EventLog(log);
    this.brakes = new Brakes(timing, log);
    this.queue = new WorkQueue({
      run: (parent) => (parent.live ? this.#reconcile(parent) : this.#release(parent)),
      lockOf: ({ fn, namespace = "", name }) => `${fn.name}/${namespace}/${name}`,
      flows: functions.map(({ name }) => name),
      flowOf: ({ fn }) => baseFunctionOf(fn.name),
      ...{ concurrency, resyncMs, timing },
    });
    const listener: RouterListener = {
      wake: (parent, cause, echo) => this.#wake(parent, cause, echo),
      missing: (parent) => this.queue.wake(parent, "background", timing.leftoverGraceMs),
      dropped: (parent) => {
        this.queue.forget(parent);
        this.#followUps.delete(parent);
        this.brakes.forget(parent);
        this.subscriptions.dropSource(parent);
      },
      changed: (change) => this.#filter.record(change),
      coverageChanged: (fn) => this.subscriptions.recount(fn),
      unknownMark: (mark, kind) => this.subscriptions.subscribeToRelease(mark, kind),
    };
    this.router = new Router(functions, listener, options.scope);
    this.subscriptions = new Subscriptions({
      ...options,
      router: this.router,
      wake: (source) => this.#wake(source, "related"),
    });
  }

  #wake(parent: Parent, cause: WakeCause, echo?: string): void {
    if (parent.outOfScope || !this.#filter.admit(parent, cause, echo)) return;
    const isOwnEdit = cause === "spec" && this.#selfEdited.delete(parent) && !parent.live?.deleting;
    if (cause === "spec" && !isOwnEdit) this.brakes.forget(parent);
    this.queue.wake(parent, isOwnEdit ? "related" : cause);
  }

  /** Runs a pass on a parent that exists. */
  async #reconcile(parent: Parent): Promise<RunResult> {
    this.#filter.beginPass(parent);
    const { reply, ...failure } = await this.#send(parent);
    if (reply?.type === EventType.teardownCompleted) parent.leftInOrder = true;
    if (!parent.live || parent.outOfScope) {
      this.#filter.endPass(parent);
      return { finished: true };
    }

    const result = reply ? this.#resultOf(parent, reply) : { brakeMs: this.brakes.engaged(parent)?.delayMs };
    const newInputs = this.#setInputs(parent, reply?.data.wakeOn);
    const wakes = this.#filter.endPass(parent, reply, newInputs);
    if (reply?.data.subscription) this.subscriptions.update(parent, reply.data.subscription);
    if (reply?.data.writes?.some(({ ownSpec }) => ownSpec)) this.#selfEdited.add(parent);
    for (const cause of wakes) this.#wake(parent, cause);
    return { ...failure, ...result };
  }

  /** Tells the function that a parent is gone, if it has left something behind. */
  async #release(parent: Parent): Promise<RunResult> {
    if (!needsRelease(parent) || !this.router.mayRelease(parent)) return { finished: true };
    parent.released = true;
    const { failure } = await this.#send(parent);
    if (failure) parent.released = false;
    return { failure, finished: true };
  }

  async #send(parent: Parent): Promise<{ reply?: Reply } & Failure> {
    const { send, instrument, apiVersionOf } = this.#options;
    const trigger = triggerFor(parent, {
      apiVersion: apiVersionOf(parent.fn),
      loop: this.brakes.engaged(parent)?.loop,
      followUp: this.#followUps.get(parent),
    });
    const deleting = parent.live?.deleting ?? true;
    // In a terminating namespace the function deletes the parent itself, so its teardown starts with this event.
    if (this.router.isTerminating(parent.namespace ?? "")) parent.deletingSince ??= Date.now();
    try {
      this.#log.sent(trigger, deleting);
      const reply = await (instrument?.delivery?.(trigger, send, parent) ?? send(trigger));
      this.#log.received(reply, trigger, deleting);
      return { reply, ...failureIn(reply, parent, this.#options.timing) };
    } catch (error) {
      this.#log.failed(trigger, error);
      return { failure: error instanceof RejectedError ? "failed" : "unreachable" };
    }
  }

  /** Works out from a reply when the parent is to run again. */
  #resultOf(parent: Parent, reply: Reply): RunResult {
    const { name, traits } = parent.fn;
    // The counts in a source's status return to earlier values as its objects come and go, which is not a loop.
    const writes = reply.data.writes?.filter(({ verb }) => !traits.definesFunctions || verb !== "status");
    const wasBraked = Boolean(this.brakes.engaged(parent));
    const brake = this.brakes.observe(parent, name, { ...reply, data: { ...reply.data, writes } });

    const followUp = reply.type === EventType.stageCompleted;
    if (followUp) this.#followUps.set(parent, reply);
    else this.#followUps.delete(parent);
    // When a loop has ended, one more pass without the `loop` hint takes the report off the object.
    const seconds = followUp || (wasBraked && !brake.loop) ? 0 : reply.data.requeueAfterSeconds;
    const delays = [seconds === undefined ? undefined : seconds * 1000, brake.probeMs].filter((ms) => ms !== undefined);
    const requeueMs = delays.length > 0 ? Math.min(...delays) : undefined;
    return { brakeMs: brake.delayMs, requeueMs, followUp, wrote: writes?.some(({ verb }) => verb !== "call") };
  }

  /** Gives the router the inputs that a reply names. Returns them, unless they are the same as before. */
  #setInputs(parent: Parent, inputs: Wake[] | undefined): Wake[] {
    if (!inputs || JSON.stringify(inputs) === JSON.stringify(this.router.wakes.of(parent))) return [];
    this.router.wakes.set(parent, inputs);
    for (const input of inputs) this.#options.follow(input);
    return inputs;
  }
}

function failureIn({ type, data }: Reply, { uid }: Parent, timing: Timing): Failure {
  if (type !== EventType.reconcileFailed) return {};
  const { writes = [], requeueAfterSeconds: seconds } = data;
  const gotFurther = writes.some(({ verb, echo }) => verb !== "call" && verb !== "status" && !echo?.startsWith(uid));
  // A function that always fails and asks for no delay would never rest, so 0 leaves the back-off as it is.
  const retryMs = seconds ? Math.max(seconds * 1000, timing.leastRetryMs) : undefined;
  return { failure: gotFurther ? "unfinished" : "failed", retryMs };
}
