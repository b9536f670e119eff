import { setTimeout as delay } from "node:timers/promises";
import type { Hono } from "hono";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import type { Listener } from "../../shared/host/listen.ts";
import { createReplyApp } from "../../shared/host/reply-app.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { isUnavailable } from "../../shared/kube/errors.ts";
import type { Logger } from "../../shared/log.ts";
import { holdPolicyWarning } from "../deploy/hold-policy.ts";
import { httpSink } from "../watcher/http-sink.ts";
import type { SinkBinding } from "../watcher/sink-binding.ts";
import { type Deliver, startWatcher, type Watcher } from "../watcher/watcher.ts";
import { type Defences, openListener } from "./listener.ts";
import type { ListenFlags, WatchFlags } from "./options.ts";
import { whenAborted } from "./signals.ts";

export interface Service {
  functions: readonly FunctionDefinition[];
  client: KubeClient;
  flags: ListenFlags & WatchFlags;
  log: Logger;
  stopping: AbortSignal;
  /** Called once the watcher has listed what exists. */
  onReady?(): void;
}

type AppFor = (watcher: Watcher, defences: Defences) => Hono;

/** The watcher, sending its events to `sink`, until it is stopped. */
export function watchAlone(service: Service, sink: string, binding: SinkBinding): Promise<void> {
  const { client, flags, log, stopping } = service;
  const listens = flags.port !== undefined || flags.host !== undefined || process.env.PORT;
  const appFor: AppFor = (watcher, defences) => {
    const ready = (): Promise<void> => bothReady(client, watcher);
    return createReplyApp((reply) => watcher.receive(reply), { ...defences, log, ready, stopping });
  };
  return watchUntilStopped(service, httpSink(sink, binding), listens ? appFor : undefined);
}

export async function watchUntilStopped(service: Service, deliver: Deliver, appFor: AppFor | undefined): Promise<void> {
  const { functions, client, flags, log, stopping } = service;
  const { concurrency, resyncSeconds, replyTimeoutSeconds } = flags;
  const timing = replyTimeoutSeconds ? { replyTimeoutMs: replyTimeoutSeconds * 1000 } : {};
  const watcher = startWatcher({ client, functions, deliver, log, concurrency, resyncSeconds, timing });
  let listener: Listener | undefined;
  try {
    listener = appFor && (await openListener(service, (defences) => appFor(watcher, defences), 0));
    void warnOfUnpacedCascades(service);
    void watcher.ready.then(() => stopping.aborted || service.onReady?.());
    await whenAborted(stopping);
  } finally {
    // The listener closes last, because replies to the events in flight may still come through it.
    await watcher.stop();
    await listener?.close();
  }
}

export async function bothReady(client: KubeClient, watcher: Watcher): Promise<void> {
  await client.ready();
  if (!watcher.isReady()) throw new Error("the watcher has not finished its first lists");
}

/** Waits for an API server that is down at the start, so that the warning is late rather than lost. */
async function warnOfUnpacedCascades({ client, log }: Service): Promise<void> {
  while (await client.ready().then(() => false, isUnavailable)) await delay(2000, undefined, { ref: false });
  const warning = await holdPolicyWarning(client);
  if (warning) log.warn("the hold policy is not in force", { detail: warning });
}
