import type { Load } from "../../../shared/telemetry/instrument.ts";
import { backoff, jitter, type Timing } from "../timing.ts";
import { type Lane, occupy, Turns } from "./fair-queue.ts";

/**
 * Why a job is woken. `spec` is a new object, generation or deletion, and nothing holds it back. `related` is a child,
 * an input or a label: it may cut a back-off short. `status` may not. `background` is start-up and relist work.
 */
export type Cause = "spec" | "related" | "status" | "background";

export interface Outcome {
  failure?: "failed" | "unreachable";
  requeueMs?: number;
  /** Only a `spec` change may run the job sooner than this. */
  brakeMs?: number;
  /** The next run goes on with this one's work, so it keeps the place instead of queuing again. */
  followUp?: boolean;
  /** It changed something. */
  wrote?: boolean;
  /** No resync is needed. */
  finished?: boolean;
}

export interface SchedulerOptions<Job> {
  /** Must not reject. */
  run(job: Job): Promise<Outcome>;
  /** Jobs with the same lock never run together. */
  lockOf(job: Job): string;
  /** Lanes share the places fairly. One that is named here has a place kept for it from the start. */
  lanes?: readonly string[];
  laneOf?(job: Job): string;
  concurrency: number;
  resyncMs: number;
  timing: Timing;
}

interface Entry<Job> {
  job: Job;
  lane: Lane<Entry<Job>>;
  /** While it runs, the causes that have come since it started. */
  missed?: Set<Cause>;
  timer?: NodeJS.Timeout;
  /** When its timer fires, or since when it has waited for its turn. */
  dueAt: number;
  relatedFrom: number;
  othersFrom: number;
  failures: number;
  /** How often this back-off has been cut short in vain. */
  shortcuts: number;
}

/** Retries after this many failures no longer count as new work. */
const URGENT_RETRIES = 3;
/** Timers overflow at 25 days. */
const LONGEST_MS = 86_400_000;

/** Decides when each job runs: coalescing, priority, bounded concurrency, back-off and timers. */
export class Scheduler<Job> {
  readonly #options: SchedulerOptions<Job>;
  readonly #entries = new Map<Job, Entry<Job>>();
  readonly #turns: Turns<Entry<Job>>;
  /** By lock: the run in flight, and the entries whose turn came while it ran. */
  readonly #running = new Map<string, { done: Promise<void>; parked: Set<Entry<Job>> }>();
  #state: "new" | "started" | "stopped" = "new";
  #pumping = false;

  constructor(options: SchedulerOptions<Job>) {
    this.#options = options;
    this.#turns = new Turns(options.concurrency, options.lanes ?? []);
  }

  start(): void {
    if (this.#state === "new") this.#state = "started";
    this.#pumpSoon();
  }

  /** Resolves when the runs in flight have ended. */
  async stop(): Promise<void> {
    this.#state = "stopped";
    for (const job of this.#entries.keys()) this.forget(job);
    await Promise.all([...this.#running.values()].map(({ done }) => done));
  }

  /** Nothing runs or waits for a turn. Timers may be set. */
  isIdle(): boolean {
    return this.#turns.isIdle();
  }

  /** Every job that runs, waits or has a timer. */
  jobs(): Iterable<Job> {
    return this.#entries.keys();
  }

  load(lane: string): Pick<Load, "inFlight" | "urgent" | "background" | "oldestQueuedMs"> {
    const { running, urgent, background } = this.#turns.lane(lane);
    const now = performance.now();
    let since = now;
    for (const queue of [urgent, background]) for (const { dueAt } of queue) since = Math.min(since, dueAt);
    return { inFlight: running, urgent: urgent.size, background: background.size, oldestQueuedMs: now - since };
  }

  wake(job: Job, cause: Cause, afterMs = 0): void {
    if (this.#state === "stopped") return;
    const entry = this.#entries.get(job) ?? this.#add(job);
    if (entry.missed) {
      entry.missed.add(cause);
      return;
    }
    if (cause === "spec") Object.assign(entry, { failures: 0, shortcuts: 0, relatedFrom: 0, othersFrom: 0 });
    const from = cause === "related" ? entry.relatedFrom : entry.othersFrom;
    this.#schedule(entry, Math.max(from - performance.now(), afterMs), cause !== "background");
  }

  /** Drops the job's turn, timer and history. A run in flight ends without consequence. */
  forget(job: Job): void {
    const entry = this.#entries.get(job);
    if (!entry) return;
    this.#entries.delete(job);
    this.#unschedule(entry);
  }

  #add(job: Job): Entry<Job> {
    const lane = this.#turns.lane(this.#options.laneOf?.(job) ?? "");
    const entry = {
      job,
      lane,
      dueAt: Number.POSITIVE_INFINITY,
      relatedFrom: 0,
      othersFrom: 0,
      failures: 0,
      shortcuts: 0,
    };
    this.#entries.set(job, entry);
    return entry;
  }

  #unschedule(entry: Entry<Job>): void {
    clearTimeout(entry.timer);
    entry.timer = undefined;
    entry.dueAt = Number.POSITIVE_INFINITY;
    entry.lane.urgent.delete(entry);
    entry.lane.background.delete(entry);
  }

  /** The earliest wish wins. */
  #schedule(entry: Entry<Job>, ms: number, urgent: boolean): void {
    const dueAt = performance.now() + ms;
    if (ms <= 0) {
      this.#enqueue(entry, urgent);
    } else if (dueAt < entry.dueAt) {
      clearTimeout(entry.timer);
      entry.dueAt = dueAt;
      entry.timer = setTimeout(() => this.#enqueue(entry, urgent), Math.min(Math.ceil(ms), LONGEST_MS));
    }
  }

  #enqueue(entry: Entry<Job>, urgent: boolean): void {
    const { lane } = entry;
    if (lane.urgent.has(entry) || (!urgent && lane.background.has(entry))) return;
    const since = Math.min(entry.dueAt, performance.now());
    this.#unschedule(entry);
    entry.dueAt = since;
    (urgent ? lane.urgent : lane.background).add(entry);
    this.#pumpSoon();
  }

  /** Deferred, so that the changes of one chunk of a watch make one run. */
  #pumpSoon(): void {
    if (this.#pumping) return;
    this.#pumping = true;
    queueMicrotask(() => {
      this.#pumping = false;
      while (this.#state === "started") {
        const entry = this.#turns.next();
        if (!entry) break;
        this.#take(entry);
      }
    });
  }

  #take(entry: Entry<Job>): void {
    const { lane } = entry;
    const queue = lane.background.has(entry) ? "background" : "urgent";
    this.#unschedule(entry);
    const lock = this.#options.lockOf(entry.job);
    const holder = this.#running.get(lock);
    if (holder) {
      holder.parked.add(entry);
      return;
    }
    const missed = new Set<Cause>();
    const parked = new Set<Entry<Job>>();
    entry.missed = missed;
    const vacate = occupy(lane, queue, () => this.#pumpSoon());
    if (performance.now() + 1 < entry.othersFrom) entry.shortcuts++;
    const done = this.#options.run(entry.job).then((outcome) => {
      this.#running.delete(lock);
      vacate(outcome.wrote);
      entry.missed = undefined;
      for (const other of parked) if (this.#entries.get(other.job) === other) this.#enqueue(other, true);
      if (this.#entries.get(entry.job) === entry) {
        this.#plan(entry, outcome);
        for (const cause of missed) this.wake(entry.job, cause);
        if (outcome.followUp && lane.urgent.has(entry)) this.#take(entry);
      }
      this.#pumpSoon();
    });
    this.#running.set(lock, { done, parked });
  }

  #plan(entry: Entry<Job>, { failure, requeueMs, brakeMs = 0, finished }: Outcome): void {
    const { resyncMs, timing } = this.#options;
    const now = performance.now();
    if (!failure) {
      Object.assign(entry, { failures: 0, shortcuts: 0, relatedFrom: now + brakeMs, othersFrom: now + brakeMs });
      if (requeueMs !== undefined) this.#schedule(entry, Math.max(requeueMs, brakeMs), true);
      if (!finished) this.#schedule(entry, Math.max(jitter(resyncMs), brakeMs), false);
      return;
    }
    const capMs = failure === "unreachable" ? timing.unreachableCapMs : timing.failureCapMs;
    const pause = Math.max(backoff(++entry.failures, timing.retryBaseMs, capMs), brakeMs);
    // A failing pass may itself be what stirs its children, so shortcuts that do not help back off as well.
    const shortcut = Math.min(backoff(entry.shortcuts + 1, timing.retryBaseMs, capMs), pause);
    entry.relatedFrom = now + Math.max(shortcut, brakeMs);
    entry.othersFrom = now + pause;
    this.#schedule(entry, pause, entry.failures <= URGENT_RETRIES);
  }
}
