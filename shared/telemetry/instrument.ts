import type { Reply, Trigger } from "../events/protocol.ts";
import type { Exchanged } from "../kube/transport.ts";

/** An event's object as the watcher knows it. It is the same value for as long as that watcher follows the object. */
export interface Subject {
  /** When its deletion began, in milliseconds since 1970. A pass may learn of it before the watcher does. */
  deletingSince?: number;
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
  delivery?(trigger: Trigger, send: Send, subject: Subject): Promise<Reply>;
  exchanged?(exchange: Exchanged): void;
  watchRestarted?(kind: string, reason: RestartReason): void;
  /** Hands over the way to read this process's watcher. */
  watching?(state: () => WatcherState): void;
  close(): Promise<void>;
}

export function combine(outer: Instrument, inner: Instrument): Instrument {
  const pass = (one: Instrument, trigger: Trigger, run: Send): Promise<Reply> =>
    one.pass?.(trigger, run) ?? run(trigger);
  const delivery = (one: Instrument, trigger: Trigger, send: Send, subject: Subject): Promise<Reply> =>
    one.delivery?.(trigger, send, subject) ?? send(trigger);
  const both = (tell: (one: Instrument) => void): void => [outer, inner].forEach(tell);
  return {
    pass: (trigger, run) => pass(outer, trigger, (next) => pass(inner, next, run)),
    delivery: (trigger, send, subject) =>
      delivery(outer, trigger, (next) => delivery(inner, next, send, subject), subject),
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

export function isOfTeardown({ type, data }: Reply): boolean {
  return data.stage !== undefined || type.startsWith("dev.unmoor.teardown.");
}

/** `reconcile.completed`. */
export function shortType(type: string): string {
  return type.replace(/^dev\.unmoor\./, "");
}
