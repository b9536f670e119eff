import type { Reply, Trigger } from "../../shared/events/protocol.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { apiVersionOf, type KindRef } from "../../shared/kube/objects.ts";
import type { Logger } from "../../shared/log.ts";
import type { Instrument, WatcherState } from "../../shared/telemetry/instrument.ts";
import { Dispatcher } from "./deliver/dispatcher.ts";
import { Courier, type Deliver } from "./deliver/sender.ts";
import { loadsOf } from "./load.ts";
import { declaredKinds, type WatchedFunction } from "./route/parent.ts";
import { NAMESPACE } from "./route/router.ts";
import type { Scope } from "./route/scope.ts";
import { DEFAULT_TIMING, type Timing } from "./timing.ts";
import { Catalog } from "./watch/manager.ts";

export type { Deliver };

export interface WatcherOptions {
  /** Stays the caller's to close. */
  client: KubeClient;
  functions: readonly WatchedFunction[];
  deliver: Deliver;
  log: Logger;
  /** The most invocations in flight. 16 by default. */
  concurrency?: number;
  /** How long an object goes without a pass when nothing changes. 600 by default. */
  resyncSeconds?: number;
  scope?: Scope;
  instrument?: Instrument;
  timing?: Partial<Timing>;
  /** Sees each trigger as it is sent, and each reply that counts. */
  onEvent?(event: Trigger | Reply): void;
}

export interface Watcher {
  /** Resolves when the first lists are complete or have failed, or at `stop`. It never rejects. */
  ready: Promise<void>;
  isReady(): boolean;
  /** No invocation is in flight or waiting for its turn. */
  isIdle(): boolean;
  /** Takes a reply that came through a broker. False when it answers nothing in flight. */
  receive(reply: Reply): boolean;
  state(): Pick<WatcherState, "loads" | "failingKinds">;
  /** Gives up on the events in flight, so that `stop` does not wait for their replies. */
  abandon(): void;
  stop(): Promise<void>;
}

/** Watches the functions' kinds and sends an event whenever one of their objects needs a look. */
export function startWatcher(options: WatcherOptions): Watcher {
  const { client, functions, log, onEvent, scope, instrument, concurrency = 16, resyncSeconds = 600 } = options;
  if (!Number.isInteger(concurrency) || concurrency < 1) throw new Error("concurrency must be a whole number above 0");
  if (!(resyncSeconds > 0)) throw new Error("the resync interval must be above 0 seconds");
  const timing = { ...DEFAULT_TIMING, ...options.timing };
  const names = functions.map(({ name }) => name);
  let state: "starting" | "ready" | "stopped" = "starting";

  const courier = new Courier(options.deliver, timing);
  const dispatcher = new Dispatcher({
    ...{ functions, onEvent, concurrency, resyncMs: resyncSeconds * 1000, scope, instrument, timing, log },
    send: (trigger) => courier.send(trigger),
    follow: (kind) => catalog.follow(kind),
    want: (kinds, relist) => catalog.want(kinds, relist),
    namespacesAreCurrent: () => catalog.isCurrent(NAMESPACE),
    apiVersionOf: ({ resource, versions }) => {
      const served = catalog.servedVersions(resource);
      const version = versions.find((candidate) => served.includes(candidate)) ?? versions[0] ?? served[0] ?? "v1";
      return apiVersionOf({ group: resource.group, version });
    },
  });
  const { router, scheduler, subscriptions } = dispatcher;
  const catalog: Catalog = new Catalog({
    ...{ client, namespaces: scope?.namespaces, instrument, timing, log },
    wanted: [...functions.flatMap(parentKinds), ...functions.flatMap(declaredKinds), NAMESPACE],
    observe: (kind, namespace) => router.observe(kind, namespace),
    onServed: (kind, served) => router.served(kind, served, state === "ready" ? "related" : "background"),
  });

  const ready = catalog.ready.then(() => {
    if (state === "stopped") return;
    state = "ready";
    log.info("watching", { functions: names });
    scheduler.start();
  });

  return {
    ready,
    isReady: () => state === "ready",
    isIdle: () => state === "ready" && scheduler.isIdle(),
    state: () => ({ loads: loadsOf(dispatcher, names), failingKinds: catalog.failingKinds() }),
    abandon: () => courier.abandon(),
    receive(reply) {
      const counted = courier.receive(reply);
      if (!counted) log.debug("reply answers no event in flight", { type: reply.type, id: reply.id });
      return counted;
    },
    async stop() {
      state = "stopped";
      subscriptions.stop();
      const grace = setTimeout(() => courier.abandon(), timing.stopGraceMs);
      await Promise.all([catalog.stop(), scheduler.stop()]);
      clearTimeout(grace);
    },
  };
}

function parentKinds({ resource: { group, kind }, versions }: WatchedFunction): KindRef[] {
  return versions.map((version) => ({ group, version, kind }));
}
