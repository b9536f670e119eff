/**
 * Bounds the requests in flight, and with them the connections that they open. The others wait in order of arrival.
 *
 * An agent's `maxSockets` is not enough. It does not count a tunnel through a proxy until that is open, it would count
 * watches, and it gives a caller no way to act between the wait and the sending.
 */
export class ConnectionLimit {
  #free: number;
  readonly #waiting: { resolve(): void; reject(error: Error): void }[] = [];

  constructor(max: number) {
    this.#free = max;
  }

  async run<T>(request: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve, reject) => this.#waiting.push({ resolve, reject }));
    try {
      return await request();
    } finally {
      const next = this.#waiting.shift();
      if (next) next.resolve();
      else this.#free++;
    }
  }

  /** Fails the requests that have not started. */
  cancelWaiting(error: Error): void {
    for (const { reject } of this.#waiting.splice(0)) reject(error);
  }
}
