import { baseFunctionOf } from "../../shared/events/protocol.ts";
import type { FunctionLoad } from "../../shared/instrument.ts";
import type { Dispatcher } from "./deliver/index.ts";

export function emptyLoad(name: string): FunctionLoad {
  const queue = { inFlight: 0, urgent: 0, background: 0, oldestQueuedMs: 0 };
  return { function: name, objects: 0, ...queue, braked: 0, teardowns: 0, oldestTeardownMs: 0 };
}

/** Sums up each function's work for the metrics. It visits every parent, so it must not be called for each event. */
export function loadsOf({ queue, brakes }: Dispatcher, functions: readonly string[]): FunctionLoad[] {
  const loads = new Map(functions.map((name) => [name, { ...emptyLoad(name), ...queue.load(name) }]));
  const now = Date.now();
  for (const parent of queue.items()) {
    const load = loads.get(baseFunctionOf(parent.fn.name));
    if (!load || !parent.live) continue;
    load.objects++;
    if (brakes.engaged(parent)) load.braked++;
    if (!parent.live.deleting || !parent.live.hasFinalizer) continue;
    load.teardowns++;
    load.oldestTeardownMs = Math.max(load.oldestTeardownMs, now - (parent.deletingSince ?? now));
  }
  return [...loads.values()];
}
