import { UnreachableError } from "../../../shared/kube/errors.ts";

/** A reading of both of this process's clocks. The monotonic one stands still while a machine is suspended. */
export interface ClockReading {
  monotonic: number;
  wall: number;
}

export function now(): ClockReading {
  return { monotonic: performance.now(), wall: Date.now() };
}

/** One unbroken time as the leader. Once over, it never resumes. */
export class Term {
  readonly #ended = new AbortController();
  readonly #lengthMs: number;
  #renewed: ClockReading;
  #timer?: NodeJS.Timeout;

  constructor(since: ClockReading, lengthMs: number) {
    this.#renewed = since;
    this.#lengthMs = lengthMs;
    this.extend(since);
  }

  /** Aborted, with the cause as its reason, when the term is over. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** Reads the clock, because in a process that has just been resumed, other work may run before the timer does. */
  holds(): boolean {
    if (this.#leftMs() <= 0) this.#lapse();
    return !this.signal.aborted;
  }

  /** To be called right before anything is sent. */
  readonly check = (): void => {
    if (!this.holds()) throw new UnreachableError(`this replica no longer leads: ${this.signal.reason}`);
  };

  /** `since` must be from before the renewal was sent, because a standby may start counting from that moment. */
  extend(since: ClockReading): void {
    if (!this.holds()) return;
    this.#renewed = since;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lapse(), this.#leftMs());
  }

  end(reason: string): void {
    clearTimeout(this.#timer);
    this.#ended.abort(reason);
  }

  #lapse(): void {
    this.end(`the Lease was not renewed for ${this.#lengthMs / 1000} s`);
  }

  #leftMs(): number {
    return this.#lengthMs - Math.max(performance.now() - this.#renewed.monotonic, Date.now() - this.#renewed.wall);
  }
}
