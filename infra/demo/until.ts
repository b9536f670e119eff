import { setTimeout as delay } from "node:timers/promises";

const PATIENCE_S = 90;

/** Repeats `probe` until it gives something truthy. `what` completes the sentence "waited for ...". */
export async function until<T>(
  what: string,
  probe: () => T | undefined | Promise<T | undefined>,
  signal?: AbortSignal,
): Promise<T> {
  const deadline = Date.now() + PATIENCE_S * 1000;
  for (;;) {
    signal?.throwIfAborted();
    const value = await probe();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`waited ${PATIENCE_S} s in vain for ${what}`);
    await delay(50);
  }
}
