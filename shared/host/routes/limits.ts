import { RequestError } from "../errors.ts";

const DEFAULT_MAX_REQUESTS = 128;

/** Turns work away rather than queueing it: the sender has a queue, and may have another replica to try. */
export function limitRequests(most = DEFAULT_MAX_REQUESTS): <T>(work: () => Promise<T>) => Promise<T> {
  let inFlight = 0;
  return async (work) => {
    if (inFlight >= most) throw new RequestError(429, `this host is at its limit of ${most} requests at once`);
    inFlight++;
    try {
      return await work();
    } finally {
      inFlight--;
    }
  };
}

/** Gives every caller the same answer while it is pending, and for `ms` after it came. */
export function shareFor(ms: number, ask: () => void | Promise<void>): () => Promise<void> {
  let answer = Promise.resolve();
  let expires = Number.NEGATIVE_INFINITY;
  return () => {
    if (performance.now() >= expires) {
      expires = Number.POSITIVE_INFINITY;
      answer = (async () => ask())().finally(() => {
        expires = performance.now() + ms;
      });
    }
    return answer;
  };
}
