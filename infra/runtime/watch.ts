import { setTimeout as delay } from "node:timers/promises";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import type { App } from "../../shared/host/routes/app.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { isUnavailable } from "../../shared/kube/errors.ts";
import type { Logger } from "../../shared/log.ts";
import type { Instrument } from "../../shared/telemetry/instrument.ts";
import type { ListenFlags, WatchFlags } from "../cli/options.ts";
import type { MetricsFlags, ScaleFlags } from "../cli/scale-options.ts";
import { holdPolicyWarning } from "../deploy/hold-policy.ts";
import { httpSink } from "../watcher/deliver/http-sink.ts";
import type { SinkBinding } from "../watcher/deliver/sink-binding.ts";
import type { Defences } from "./listener.ts";
import { type DeliverWith, Shift } from "./replica.ts";

export interface Service {
  functions: readonly FunctionDefinition[];
  client: KubeClient;
  flags: ListenFlags & WatchFlags & ScaleFlags & MetricsFlags;
  log: Logger;
  stopping: AbortSignal;
  instrument?: Instrument;
  /** Called once the watcher has listed what exists. */
  onReady?(): void;
  onListening?(url: string): void;
}

type AppFor = (shift: Shift, defences: Defences) => App;

/** The watcher, sending its events to `sink`, until it is stopped. */
export async function watchAlone(service: Service, sink: string, binding: SinkBinding): Promise<void> {
  const { flags, log, stopping } = service;
  const deliver = httpSink(sink, binding);
  const listens = flags.port !== undefined || flags.host !== undefined || process.env.PORT;
  if (!listens) return watchUntilStopped(service, () => deliver, undefined);
  const { createReplyApp } = await import("../../shared/host/routes/replies.ts");
  const appFor: AppFor = (shift, defences) => {
    const state = { ready: () => shift.ready(), standsBy: () => shift.standsBy };
    return createReplyApp((reply) => shift.watcher?.receive(reply), { ...defences, ...state, log, stopping });
  };
  return watchUntilStopped(service, () => deliver, appFor);
}

export async function watchUntilStopped(
  service: Service,
  deliverWith: DeliverWith,
  appFor: AppFor | undefined,
): Promise<void> {
  const shift = new Shift(service, deliverWith);
  const listener =
    appFor && (await (await import("./listener.ts")).openListener(service, (defences) => appFor(shift, defences), 0));
  try {
    if (listener) service.onListening?.(listener.url);
    void warnOfUnpacedCascades(service);
    await shift.run();
  } finally {
    // The listener closes last, because replies to the events in flight may still come through it.
    await listener?.close();
  }
}

/** Waits for an API server that is down at the start, so that the warning is late rather than lost. */
async function warnOfUnpacedCascades({ client, log }: Service): Promise<void> {
  while (await client.ready().then(() => false, isUnavailable)) await delay(2000, undefined, { ref: false });
  const warning = await holdPolicyWarning(client);
  if (warning) log.warn("the hold policy is not in force", { detail: warning });
}
