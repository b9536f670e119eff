import type { Reply, Trigger } from "../events/protocol.ts";
import type { Exchanged } from "../kube/transport.ts";

/** A teardown as the watcher sees it. It is the same object for as long as that watcher follows it. */
export interface Teardown {
  /** When the deletion began, in milliseconds since 1970. */
  since: number;
}

export type Send = (trigger: Trigger) => Promise<Reply>;

/** One function's part of a watcher's work, at one moment. */
export interface Load {
  function: string;
  objects: number;
  inFlight: number;
  urgent: number;
  background: number;
  oldestQueuedMs: number;
  braked: number;
  teardowns: number;
  oldestTeardownMs: number;
}

export interface WatcherState {
  /** True too for a watcher that stands for no election. */
  leads: boolean;
  /** `I/N`. */
  shard: string;
  loads: Load[];
  /** The kinds whose watch is out of order. */
  failingKinds: string[];
}

export type RestartReason = "expired" | "refused" | "not_found" | "interrupted";

/** The places where metrics and tracing look in. With neither there is no instrument, and their code is not loaded. */
export interface Instrument {
  /** Around a function's pass. */
  pass?(trigger: Trigger, run: Send): Promise<Reply>;
  /** Around the way of a watcher's event, up to its reply. */
  delivery?(trigger: Trigger, send: Send, teardown?: Teardown): Promise<Reply>;
  exchanged?(exchange: Exchanged): void;
  watchRestarted?(kind: string, reason: RestartReason): void;
  /** Hands over the way to read this process's watcher. */
  watching?(state: () => WatcherState): void;
  close(): Promise<void>;
}

export function combine(outer: Instrument, inner: Instrument): Instrument {
  const pass = (one: Instrument, trigger: Trigger, run: Send): Promise<Reply> =>
    one.pass?.(trigger, run) ?? run(trigger);
  const delivery = (one: Instrument, trigger: Trigger, send: Send, teardown?: Teardown): Promise<Reply> =>
    one.delivery?.(trigger, send, teardown) ?? send(trigger);
  const both = (tell: (one: Instrument) => void): void => [outer, inner].forEach(tell);
  return {
    pass: (trigger, run) => pass(outer, trigger, (next) => pass(inner, next, run)),
    delivery: (trigger, send, teardown) =>
      delivery(outer, trigger, (next) => delivery(inner, next, send, teardown), teardown),
    exchanged: (exchange) => both((one) => one.exchanged?.(exchange)),
    watchRestarted: (kind, reason) => both((one) => one.watchRestarted?.(kind, reason)),
    watching: (state) => both((one) => one.watching?.(state)),
    close: async () => void (await Promise.all([outer.close(), inner.close()])),
  };
}

/** A derived function, `FUNCTION.OBJECT`, counts as the function that it derives from. */
export function familyOf(functionName: string): string {
  const dot = functionName.indexOf(".");
  return dot < 0 ? functionName : functionName.slice(0, dot);
}

/** `reconcile.completed`. */
export function shortType(type: string): string {
  return type.replace(/^dev\.unmoor\./, "");
}
