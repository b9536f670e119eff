import { backoff } from "../timing.ts";

/**
 * Why an item is woken, which decides what can delay it.
 * - `spec`: it is new, has a new generation, or is being deleted. This ends any back-off.
 * - `related`: a child, an input or a label has changed. This may shorten a back-off.
 * - `distant`: an object in another namespace has its mark, and has changed. This waits for the back-off, and at least a
 *   second, because whoever owns that namespace could otherwise keep the item running.
 * - `status`: only its status has changed. This waits for the back-off.
 * - `background`: it was found by a list. This waits for the back-off, and then behind all the others.
 */
export type WakeCause = "spec" | "related" | "distant" | "status" | "background";

const DISTANT_DELAY_MS = 1_000;

/** How soon one item may run again. The times are readings of `performance.now()`. */
export interface RateLimit {
  failures: number;
  /** How often it has run before the end of its back-off, and failed again. */
  earlyRuns: number;
  /** The earliest run for a `related` wake. */
  relatedFrom: number;
  /** The earliest run for any other wake. */
  othersFrom: number;
}

/** Forgets all failures. The item may run again from the given time. */
export function resetLimit(limit: RateLimit, from = 0): void {
  Object.assign(limit, { failures: 0, earlyRuns: 0, relatedFrom: from, othersFrom: from });
}

export function delayFor(limit: RateLimit, cause: WakeCause): number {
  const ms = (cause === "related" ? limit.relatedFrom : limit.othersFrom) - performance.now();
  return cause === "distant" ? Math.max(ms, DISTANT_DELAY_MS) : ms;
}

export function recordRun(limit: RateLimit): void {
  // A timer may fire a millisecond early, which must not count.
  if (performance.now() + 1 < limit.othersFrom) limit.earlyRuns++;
}

/** Returns the delay until the retry, which is at least `minMs`. `askedMs` takes the place of the back-off. */
export function recordFailure(
  limit: RateLimit,
  baseMs: number,
  capMs: number,
  minMs: number,
  askedMs?: number,
): number {
  const now = performance.now();
  limit.failures++;
  const retryMs = Math.max(askedMs ?? backoff(limit.failures, baseMs, capMs), minMs);
  // A failing pass may itself be what changes its children, so early runs that do not help back off as well.
  const earlyMs = Math.min(backoff(limit.earlyRuns + 1, baseMs, capMs), retryMs);
  limit.relatedFrom = now + Math.max(earlyMs, minMs);
  limit.othersFrom = now + retryMs;
  return retryMs;
}
