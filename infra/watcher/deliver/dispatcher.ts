import { randomUUID } from "node:crypto";
import {
  baseFunctionOf,
  EventType,
  type Hints,
  type Reply,
  type Trigger,
  type Wake,
} from "../../../shared/events/protocol.ts";
import { describeRef, type KindRef } from "../../../shared/kube/objects.ts";
import type { Logger } from "../../../shared/log.ts";
import { Brakes, type RunResult, type WakeCause, WorkQueue } from "../queue/index.ts";
import {
  type Change,
  needsRelease,
  type Parent,
  Router,
  type RouterListener,
  type Scope,
  Subscriptions,
  UNCHECKED,
  type WatchedFunction,
} from "../route/index.ts";
import type { Timing } from "../timing.ts";
import { RejectedError } from "./sender.ts";
import { Sweeps } from "./sweeps.ts";
import { WakeFilter } from "./wake-filter.ts";

export interface DispatcherOptions {
  functions: readonly WatchedFunction[];
  send(trigger: Trigger, parent: Parent): Promise<Reply>;
  apiVersionOf(fn: WatchedFunction): string;
  /** A reply has named an input of this kind, so it matters when the kind becomes served or unserved. */
  follow(kind: KindRef): void;
  /** Derived functions need these kinds watched, and those in `relist` listed again. */
  subscribe(kinds: KindRef[], relist: KindRef[]): void;
  concurrency: number;
  resyncMs: number;
  scope?: Scope;
  timing: Timing;
  log: Logger;
}

const SOURCE = "/unmoor/watcher";
/** The protocol allows no more. */
const MAX_HINTED_KINDS = 200;

type Failure = Pick<RunResult, "failure" | "retryMs">;

/** Queues the parents that the router wakes, sends each its event, and acts on the reply. It opens no connection itself. */
export class Dispatcher {
  readonly router: Router;
  readonly queue: WorkQueue<Parent>;
  readonly brakes: Brakes<Parent>;
  readonly subscriptions: Subscriptions;
  readonly #options: DispatcherOptions;
  readonly #filter = new WakeFilter();
  readonly #sweeps: Sweeps;
  /**
   * The replies that completed a stage. Each makes its parent's next event a follow-up, until that has been answered. It
   * goes through the queue and not through the host's loop of follow-ups, because it needs what any other event gets:
   * retries, the brake, fresh hints, and a place among the wakes that came meanwhile.
   */
  readonly #followUps = new Map<Parent, Reply>();
  /** The parents whose next generation will be their function's own edit, which must end neither a brake nor a back-off. */
  readonly #selfEdited = new WeakSet<Parent>();

  constructor(options: DispatcherOptions) {
    const { functions, concurrency, resyncMs, timing, log } = options;
    this.#options = options;
    this.brakes = new Brakes(timing, log);
    this.queue = new WorkQueue({
      run: (parent) => (parent.live ? this.#reconcile(parent) : this.#release(parent)),
      lockOf: ({ fn, namespace = "", name }) => `${fn.name}/${namespace}/${name}`,
      flows: [...new Set(functions.map(({ name }) => name))],
      flowOf: ({ fn }) => baseFunctionOf(fn.name),
      ...{ concurrency, resyncMs, timing },
    });
    const listener: RouterListener = {
      wake: (parent, cause, change) => this.#wake(parent, cause, change),
      missing: (parent) => this.queue.wake(parent, "background", timing.leftoverGraceMs),
      dropped: (parent) => {
        this.queue.forget(parent);
        this.#sweeps.noteWake(parent);
        this.#followUps.delete(parent);
        this.brakes.forget(parent);
        this.subscriptions.dropSource(parent);
      },
      changed: (change) => {
        this.#filter.record(change);
        this.#sweeps.noteChange(change);
      },
      coverageChanged: (fn) => this.subscriptions.recount(fn),
      unknownMark: (mark, kind) => this.subscriptions.subscribeToRelease(mark, kind),
    };
    this.router = new Router(functions, listener, options.scope);
    this.#sweeps = new Sweeps({
      queue: this.queue,
      router: this.router,
      resyncMsOf: (fn) => this.#resyncMsOf(fn),
      setInputs: (parent, inputs) => this.#setInputs(parent, inputs),
      wake: (parent, cause) => this.#wake(parent, cause),
    });
    this.subscriptions = new Subscriptions({
      ...options,
      router: this.router,
      wake: (source) => this.#wake(source, "related"),
    });
  }

  /** Acts on a person's request for a pass, by waking the object for each of its functions. */
  request({ function: name, data }: Trigger): void {
    const parents = this.router.find(data).filter(({ fn }) => fn.name === (name ?? fn.name));
    const fields = { function: name, object: describeRef(data) };
    if (parents.length === 0) this.#options.log.warn("a request names no object that is watched here", fields);
    // A broker has brought a request that names its function to that function too.
    if (!name) for (const parent of parents) this.#wake(parent, "related");
  }

  #wake(parent: Parent, cause: WakeCause, change?: Change): void {
    if (parent.outOfScope || !this.#filter.admit(parent, cause, change)) return;
    const isOwnEdit = cause === "spec" && this.#selfEdited.delete(parent) && !parent.live?.deleting;
    if (cause === "spec" && !isOwnEdit) this.brakes.forget(parent);
    this.#sweeps.noteWake(parent, cause);
    this.queue.wake(parent, isOwnEdit ? "related" : cause);
    if (mayRunEarly(parent)) this.queue.runEarly(parent);
  }

  #resyncMsOf({ resyncSeconds }: WatchedFunction): number {
    return resyncSeconds ? resyncSeconds * 1000 : this.#options.resyncMs;
  }

  /** Runs a pass on a parent that exists. */
  async #reconcile(parent: Parent): Promise<RunResult> {
    this.#filter.beginPass(parent);
    const wasUnchecked = parent.settledAt === UNCHECKED;
    const sweep = this.#sweeps.begin(parent);
    const { reply, ...failure } = await this.#send(parent, sweep?.hint);
    if (sweep) this.#sweeps.end(sweep, reply?.data);
    if (reply?.type === EventType.teardownCompleted) parent.leftInOrder = true;
    if (!parent.live || parent.outOfScope) {
      this.#filter.endPass(parent);
      return { finished: true };
    }

    const result = reply ? this.#resultOf(parent, reply) : { brakeMs: this.brakes.engaged(parent)?.delayMs };
    // A braked parent needs the hint that says so, which a sweep does not give.
    this.#sweeps.noteReply(parent, this.brakes.engaged(parent) ? undefined : reply);
    // A function that starts later than the watcher would otherwise owe every object a pass of its own.
    if (wasUnchecked && failure.failure === "unreachable") parent.settledAt = UNCHECKED;
    const newInputs = this.#setInputs(parent, reply?.data.wakeOn);
    const wakes = this.#filter.endPass(parent, reply, newInputs);
    if (reply?.data.subscription) this.subscriptions.update(parent, reply.data.subscription);
    if (reply?.data.writes?.some(({ ownSpec }) => ownSpec)) this.#selfEdited.add(parent);
    for (const cause of wakes) this.#wake(parent, cause);
    return { ...failure, ...result, resyncMs: this.#resyncMsOf(parent.fn) };
  }

  /** Tells the function that a parent is gone, if it has left something behind. */
  async #release(parent: Parent): Promise<RunResult> {
    if (!needsRelease(parent) || !this.router.mayRelease(parent)) return { finished: true };
    parent.released = true;
    const { failure } = await this.#send(parent);
    if (failure) parent.released = false;
    return { failure, finished: true };
  }

  async #send(parent: Parent, sweep?: Hints["sweep"]): Promise<{ reply?: Reply } & Failure> {
    const { send, timing } = this.#options;
    // In a terminating namespace the function deletes the parent itself, so its teardown starts with this event.
    if (this.router.isTerminating(parent.namespace ?? "")) parent.deletingSince ??= Date.now();
    try {
      const reply = await send(this.#triggerFor(parent, sweep), parent);
      return { reply, ...failureIn(reply, parent, timing) };
    } catch (error) {
      return { failure: error instanceof RejectedError ? "failed" : "unreachable" };
    }
  }

  #triggerFor(parent: Parent, sweep: Hints["sweep"]): Trigger {
    const { fn, namespace, name, uid, marked } = parent;
    const hints: Hints = { marked, ...(sweep && { sweep }) };
    const brake = this.brakes.engaged(parent);
    if (brake) hints.loop = brake.loop;
    // Such a function cannot know on which kinds its marks may be, once the object that named them has changed or gone.
    const { coverage, anyMemberKind } = fn.traits;
    if (anyMemberKind || (coverage && !coverage.selector)) hints.kinds = fn.manages.slice(0, MAX_HINTED_KINDS);
    const data = { apiVersion: this.#options.apiVersionOf(fn), kind: fn.resource.kind, namespace, name, uid, hints };
    // A follow-up and a retry get a new id too, since a broker may drop an event whose source and id it has seen.
    const event = { id: randomUUID(), source: SOURCE, function: fn.name };
    const reply = this.#followUps.get(parent);
    if (!reply) return { ...event, type: EventType.resourceChanged, data };
    const { hops, traceparent } = reply;
    const withStage = { ...data, stage: reply.data.stage };
    return { ...event, type: EventType.stageCompleted, hops, traceparent, data: withStage };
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

/**
 * Whether a pass need not wait for the first lists. They count a parent's marks, which a teardown should know. And a
 * subscription in a reply starts lists anew, so the watcher would be ready before they were complete.
 */
function mayRunEarly({ live, fn: { traits } }: Parent): boolean {
  return !live?.deleting && !traits.definesFunctions && !traits.anyMemberKind;
}

function failureIn({ type, data }: Reply, { uid }: Parent, timing: Timing): Failure {
  if (type !== EventType.reconcileFailed || data.permanent) return {};
  const { writes = [], requeueAfterSeconds: seconds } = data;
  const gotFurther = writes.some(({ verb, echo }) => verb !== "call" && verb !== "status" && !echo?.startsWith(uid));
  // A function that always fails and asks for no delay would never rest, so 0 leaves the back-off as it is.
  const retryMs = seconds ? Math.max(seconds * 1000, timing.leastRetryMs) : undefined;
  return { failure: gotFurther ? "unfinished" : "failed", retryMs };
}
