/** What sets the watcher's pace. Tests shrink these. */
export const DEFAULT_TIMING = {
  pageSize: 500,
  /** The server ends each watch after between two thirds of this and all of it. */
  watchSeconds: 30,
  /** A watch that outlives its end by this much has gone silent. */
  watchGraceMs: 5_000,
  reconnectCapMs: 5_000,
  /** For a kind that the server refuses, which takes a person to put right. */
  refusedCapMs: 30_000,
  discoveryPollMs: 30_000,
  retryBaseMs: 200,
  failureCapMs: 60_000,
  unreachableCapMs: 10_000,
  deliveryTimeoutMs: 120_000,
  /** From a broker's acceptance of an event to its reply. */
  replyTimeoutMs: 60_000,
  /** Watches of different kinds lag behind each other, so a mark without a parent is given time to go. */
  leftoverGraceMs: 2_000,
  /** A source counts its objects again at most this often. */
  recountMs: 1_000,
  brakeWindowMs: 60_000,
  brakeBaseMs: 1_000,
  brakeCapMs: 60_000,
  stopGraceMs: 5_000,
};

export type Timing = typeof DEFAULT_TIMING;

/** Up to a fifth less, so that a cap stays a cap and each doubled delay is still longer than the last. */
export function jitter(ms: number): number {
  return ms * (1 - Math.random() / 5);
}

/** The delay after the given number of failures in a row, counting from 1. */
export function backoff(failures: number, baseMs: number, capMs: number): number {
  return jitter(Math.min(baseMs * 2 ** (failures - 1), capMs));
}
