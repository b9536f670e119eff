import { type FunctionDefinition, forEachKind } from "../../shared/definition/function.ts";
import { kinds } from "../../shared/definition/kinds.ts";
import type { Inbox } from "../../shared/host/index.ts";
import type { Instrument, WatcherState } from "../../shared/instrument.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { apiVersionOf, type KindRef } from "../../shared/kube/objects.ts";
import type { Logger } from "../../shared/log.ts";
import { type Deliver, Dispatcher, Sender } from "./deliver/index.ts";
import { loadsOf } from "./load.ts";
import { declaredKinds, type Scope, type WatchedFunction, watchedFunction } from "./route/index.ts";
import { DEFAULT_TIMING, type Timing } from "./timing.ts";
import { WatchManager } from "./watch/index.ts";

export interface WatcherOptions {
  /** The watcher does not close it. */
  client: KubeClient;
  functions: readonly FunctionDefinition[];
  deliver: Deliver;
  log: Logger;
  /** The most invocations in flight. 16 by default. */
  concurrency?: number;
  /** How long an object goes without a pass when nothing changes. 600 by default. */
  resyncSeconds?: number;
  scope?: Scope;
  instrument?: Instrument;
  timing?: Partial<Timing>;
}

export interface Watcher extends Inbox {
  /** Resolves when the first lists are complete or have failed, or at `stop`. It never rejects. */
  ready: Promise<void>;
  isReady(): boolean;
  /** Whether no invocation is in flight or waiting for a worker. */
  isIdle(): boolean;
  state(): Pick<WatcherState, "loads" | "failingKinds">;
  /** Gives up on the events in flight, so that `stop` does not wait for their replies. */
  abandon(): void;
  stop(): Promise<void>;
}

/** Watches the functions' kinds and sends an event whenever one of their objects needs a pass. */
export function startWatcher(options: WatcherOptions): Watcher {
  const { client, log, scope, instrument, concurrency = 16, resyncSeconds = 600 } = options;
  if (!Number.isInteger(concurrency) || concurrency < 1) throw new Error("concurrency must be a whole number above 0");
  if (!(resyncSeconds > 0)) throw new Error("the resync interval must be above 0 seconds");
  const timing = { ...DEFAULT_TIMING, relistMs: resyncSeconds * 1000, ...options.timing };
  const functions = options.functions.flatMap(forEachKind).map(watchedFunction);
  const names = options.functions.map(({ name }) => name);
  let state: "starting" | "ready" | "stopped" = "starting";

  const sender = new Sender({ ...options, timing });
  const dispatcher = new Dispatcher({
    ...{ functions, concurrency, resyncMs: resyncSeconds * 1000, scope, timing, log },
    send: (trigger, parent) => sender.send(trigger, parent),
    follow: (kind) => watches.follow(kind),
    subscribe: (wanted, relist) => watches.subscribe(wanted, relist),
    apiVersionOf: ({ resource, versions }) => {
      const served = watches.servedVersions(resource);
      const version = versions.find((candidate) => served.includes(candidate)) ?? versions[0] ?? served[0] ?? "v1";
      return apiVersionOf({ group: resource.group, version });
    },
  });
  const { router, queue, subscriptions } = dispatcher;
  const ownKinds = functions.flatMap(parentKinds);
  const watches: WatchManager = new WatchManager({
    ...{ client, namespaces: scope?.namespaces, instrument, timing, log },
    first: ownKinds,
    fixed: [...ownKinds, ...functions.flatMap(declaredKinds), kinds.Namespace],
    observe: (kind, namespace) => router.observe(kind, namespace),
    // A kind's first state is most likely what its parents have seen, so a sweep will do.
    onServed: (kind, served, isFirstState) => router.served(kind, served, isFirstState ? "background" : "related"),
  });

  const ready = watches.ready.then(() => {
    if (state === "stopped") return;
    state = "ready";
    log.info("watching", { functions: names });
    queue.start();
  });

  return {
    ready,
    isReady: () => state === "ready",
    isIdle: () => state === "ready" && queue.isIdle(),
    state: () => ({ loads: loadsOf(dispatcher, names), failingKinds: watches.failingKinds() }),
    abandon: () => sender.abandon(),
    receive: (reply) => sender.receive(reply),
    giveUp: (id) => sender.giveUp(id),
    request: (trigger) => dispatcher.request(trigger),
    async stop() {
      state = "stopped";
      subscriptions.stop();
      const grace = setTimeout(() => sender.abandon(), timing.stopGraceMs);
      await Promise.all([watches.stop(), queue.stop()]);
      clearTimeout(grace);
    },
  };
}

function parentKinds({ resource: { group, kind }, versions }: WatchedFunction): KindRef[] {
  return versions.map((version) => ({ group, version, kind }));
}
