/** With the grace, a reply leaves before the watcher stops waiting for it at 120 s. */
const PASS_SECONDS = 90;
const GRACE_SECONDS = 15;

export class DeadlineError extends Error {}

interface Limit {
  what: string;
  seconds: number;
}

/**
 * The time that one pass has for all its attempts. Every request and every hook runs under it, so a pass that is out of
 * time starts nothing more. What it has written stays, and the next pass carries on from there.
 */
export class Deadline {
  readonly #start = performance.now();
  #seconds = PASS_SECONDS;
  #grace = 0;

  get #elapsed(): number {
    return (performance.now() - this.#start) / 1000;
  }

  /** A hook that starts in time must be able to use its whole timeout, and to have its success recorded. */
  makeRoomFor(seconds: number): void {
    if (this.#elapsed >= this.#seconds) return;
    this.#seconds = Math.max(this.#seconds, Math.ceil(this.#elapsed + seconds + GRACE_SECONDS));
  }

  /** Leaves a pass that has failed the time to protect its object and to say so. */
  addGrace(): void {
    this.#grace = GRACE_SECONDS;
  }

  /** Gives up on `work` at the deadline, or at its own limit. */
  run<T>(work: () => T | Promise<T>, limit?: Limit, onExpiry?: (error: Error) => void): Promise<T> {
    const left = this.#seconds + this.#grace - this.#elapsed;
    const { what, seconds } = limit && limit.seconds < left ? limit : { what: "the pass", seconds: this.#seconds };
    let timer: NodeJS.Timeout | undefined;
    return new Promise<T>((resolve, reject) => {
      const expire = (): void => {
        const error = new DeadlineError(`${what} did not finish within ${seconds} s`);
        reject(error);
        onExpiry?.(error);
      };
      if (left <= 0) return expire();
      timer = setTimeout(expire, Math.ceil(Math.min(left, limit?.seconds ?? left) * 1000));
      Promise.resolve(work()).then(resolve, reject);
    }).finally(() => clearTimeout(timer));
  }

  /** The same, and a signal tells `work` of it. That takes too long to make for every request. */
  runWithSignal<T>(work: (signal: AbortSignal) => T | Promise<T>, limit: Limit): Promise<T> {
    const controller = new AbortController();
    const abort = (error: Error): void => controller.abort(error);
    return this.run(() => work(controller.signal), limit, abort);
  }
}
