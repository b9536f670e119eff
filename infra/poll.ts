import { setTimeout as delay } from "node:timers/promises";

export type Truthy<T> = Exclude<T, false | 0 | "" | null | undefined>;

export interface PollOptions {
  timeoutMs: number;
  signal?: AbortSignal;
}

/**
 * Repeats `probe` until it gives something truthy, and returns that, or undefined once the time is up.
 * It rejects if the probe throws or `signal` is aborted.
 */
export async function poll<T>(probe: () => T | Promise<T>, options: PollOptions): Promise<Truthy<T> | undefined> {
  const deadline = Date.now() + options.timeoutMs;
  // The pauses start short, because most waits are short, and grow so that a long wait costs little.
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 1.5, 200)) {
    options.signal?.throwIfAborted();
    const value = await probe();
    if (value) return value as Truthy<T>;
    if (Date.now() >= deadline) return undefined;
    await delay(pauseMs);
  }
}
