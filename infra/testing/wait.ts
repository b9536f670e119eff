import { setTimeout as delay } from "node:timers/promises";
import { inspect } from "node:util";
import { messageOf } from "../../shared/text.ts";

type Truthy<T> = Exclude<T, false | 0 | "" | null | undefined>;

export interface UntilOptions {
  timeout?: number;
  /** More to say when the time is up, such as an object's state or a process's output. */
  context?: () => unknown;
}

/** Repeats `probe` until it gives something truthy, and returns that. A probe that throws counts as "not yet". */
export async function until<T>(
  description: string,
  probe: () => T | Promise<T>,
  { timeout = 60_000, context }: UntilOptions = {},
): Promise<Truthy<T>> {
  // Made here so that its stack names the caller.
  const failure = new Error();
  const deadline = Date.now() + timeout;
  for (let pause = 20; ; pause = Math.min(pause * 1.5, 200)) {
    let last: string;
    try {
      const value = await probe();
      if (value) return value as Truthy<T>;
      last = `gave ${inspect(value)}`;
    } catch (error) {
      last = `threw: ${messageOf(error)}`;
    }
    if (Date.now() >= deadline) {
      const more = await Promise.resolve().then(context).catch(messageOf);
      const shown = more === undefined ? "" : `\n${typeof more === "string" ? more : inspect(more, { depth: 6 })}`;
      failure.message = `waited ${timeout / 1000} s for ${description}; the last probe ${last}${shown}`;
      throw failure;
    }
    await delay(pause);
  }
}
