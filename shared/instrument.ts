import type { Reply, Trigger } from "./events/protocol.ts";
import type { ApiExchange } from "./kube/transport.ts";

/** An event's object as the watcher knows it. It is the same value for as long as that watcher follows the object. */
export interface WatchedObject {
  /** When its deletion began, in milliseconds since 1970. A pass may learn of it before the watcher does. */
  deletingSince?: number;
}

export type Send = (trigger: Trigger) => Promise<Reply>;

/** One function's part of a watcher's work, at one moment. */
export interface FunctionLoad {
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
  /** It is also true for a watcher that runs without leader election. */
  leads: boolean;
  /** The shard's index and the number of shards, as `I/N`. */
  shard: string;
  loads: FunctionLoad[];
  /** The kinds whose watch is failing. */
  failingKinds: string[];
}

export type RestartReason = "expired" | "refused" | "not_found" | "interrupted";

/** The hooks through which metrics and tracing observe the host, the watcher and the client. */
export interface Instrument {
  /** Wraps a function's pass. */
  pass?(trigger: Trigger, run: Send): Promise<Reply>;
  /** Wraps a watcher's delivery of an event, until its reply has come. */
  delivery?(trigger: Trigger, send: Send, object: WatchedObject): Promise<Reply>;
  exchanged?(exchange: ApiExchange): void;
  watchRestarted?(kind: string, reason: RestartReason): void;
  /** Is called when a watcher starts, with a function that reads its state. */
  watching?(state: () => WatcherState): void;
  close(): Promise<void>;
}

export function isOfTeardown({ type, data }: Reply): boolean {
  return data.stage !== undefined || type.startsWith("dev.unmoor.teardown.");
}

/** An event's type without the common prefix, such as `reconcile.completed`. */
export function shortType(type: string): string {
  return type.replace(/^dev\.unmoor\./, "");
}
