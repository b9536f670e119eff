// Knows for which object the code that is running now was started, through every timer, socket and promise. The commands
// use that to name the object behind an error that nothing caught, or behind an endless loop.
import { AsyncLocalStorage } from "node:async_hooks";
import type { LogFields, Logger } from "../log.ts";

/** A pass that is alive ends within this time, unless it runs a long cleanup. */
const SURVIVOR_SECONDS = 120;

export interface Origin {
  /** They name the function and the object. */
  fields: LogFields;
  log: Logger;
  /** Called when code of this origin has been stopped. */
  onStopped?(error: Error): void;
}

/** The work was cut off in the middle, and will not go on. */
export class StoppedError extends Error {
  override readonly name = "StoppedError";
}

type Reject = (error: Error) => void;

let storage: AsyncLocalStorage<{ origin: Origin; reject: Reject }> | undefined;
const unfinished = new Set<Reject>();

/** Tracking slows every promise in the process, so it is off in a process that is not unmoor's own. */
export function trackOrigins(): void {
  storage ??= new AsyncLocalStorage();
}

export function currentOrigin(): Origin | undefined {
  return storage?.getStore()?.origin;
}

/** Makes the current origin use a hook's log, which redacts the Secrets that the pass has read. */
export function useLogForOrigin(log: Logger): void {
  const origin = currentOrigin();
  if (origin) origin.log = log;
}

/**
 * Runs `work`, and whatever it starts, with this origin. It rejects if that code is stopped. `work` must wait for a timer
 * or a request before it runs a function's code, or stopping that code would stop the caller too.
 */
export async function withOrigin<T>(origin: Origin, work: () => Promise<T>): Promise<T> {
  if (!storage) return work();
  let resolve!: (value: T) => void;
  let reject!: Reject;
  const result = new Promise<T>((...settlers) => ([resolve, reject] = settlers));
  unfinished.add(reject);
  storage.run({ origin, reject }, work).then(resolve, reject);
  return result.finally(() => unfinished.delete(reject));
}

/** Call it just before the running code is stopped, which leaves its promises pending for good. */
export function failCurrentOrigin(error: StoppedError): void {
  const current = storage?.getStore();
  current?.origin.onStopped?.(error);
  // V8 also drops the promise callbacks that are queued at that moment. So these rejections come from timers, and
  // other work that has lost a callback fails in the end instead of keeping its object's turn.
  setTimeout(() => current?.reject(error));
  const others = [...unfinished];
  setTimeout(() => {
    for (const reject of others) reject(new StoppedError("the pass was lost when another object's code was stopped"));
  }, SURVIVOR_SECONDS * 1000).unref();
}
