import { familyOf, type Load } from "../../shared/telemetry/instrument.ts";
import type { Dispatcher } from "./deliver/dispatcher.ts";

export function emptyLoad(name: string): Load {
  const queue = { inFlight: 0, urgent: 0, background: 0, oldestQueuedMs: 0 };
  return { function: name, objects: 0, ...queue, braked: 0, teardowns: 0, oldestTeardownMs: 0 };
}

/** It visits every object, so it is for a scrape and not for each event. */
export function loadsOf(dispatcher: Dispatcher, functions: readonly string[]): Load[] {
  const { scheduler } = dispatcher;
  const loads = new Map(functions.map((name) => [name, { ...emptyLoad(name), ...scheduler.load(name) }]));
  const now = Date.now();
  for (const parent of scheduler.jobs()) {
    const load = loads.get(familyOf(parent.fn.name));
    if (!load || !parent.live) continue;
    load.objects++;
    if (dispatcher.isBraked(parent)) load.braked++;
    if (!parent.live.deleting || !parent.live.hasFinalizer) continue;
    load.teardowns++;
    load.oldestTeardownMs = Math.max(load.oldestTeardownMs, now - (parent.deletingSince ?? now));
  }
  return [...loads.values()];
}
