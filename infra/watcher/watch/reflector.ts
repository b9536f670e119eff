import { once } from "node:events";
import { setTimeout as delay, setImmediate } from "node:timers/promises";
import type { Instrument, RestartReason } from "../../../shared/instrument.ts";
import { acceptMetadata, isPageOf } from "../../../shared/kube/client.ts";
import type { ApiResource } from "../../../shared/kube/discovery.ts";
import { ApiError, hasStatus, isUnknownPath } from "../../../shared/kube/errors.ts";
import { kindKey, type ObjectMeta } from "../../../shared/kube/objects.ts";
import { collectionPath } from "../../../shared/kube/paths.ts";
import type { ApiRequest, Transport } from "../../../shared/kube/transport.ts";
import type { Logger } from "../../../shared/log.ts";
import { backoff, jitter, type Timing } from "../timing.ts";
import { jsonLines } from "./json-lines.ts";

/** Receives what is learnt about one kind. */
export interface KindObserver {
  /** Called at the start of each list. If the list breaks off, `complete` is never called. */
  listing(): { add(metadata: ObjectMeta): void; complete(): void };
  changed(metadata: ObjectMeta, gone: boolean): void;
}

export interface ReflectorOptions {
  transport: Transport;
  resource: ApiResource;
  /** All namespaces when absent. */
  namespace?: string;
  /** The watcher can do without this kind, so lacking the right to watch it is no error. */
  optional?: boolean;
  /** The first list waits for this. */
  after?: Promise<void>;
  instrument?: Instrument;
  observer: KindObserver;
  /** Called after a 404, which may mean that the kind is no longer served. Only discovery can tell. */
  onNotFound(): void;
  timing: Timing;
  log: Logger;
}

interface Page {
  items: { metadata: ObjectMeta }[] | null;
  metadata: { resourceVersion?: string; continue?: string };
}

interface WatchEvent {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK" | "ERROR";
  object: { metadata: ObjectMeta; code?: number };
}

/** A watch that ends sooner counts as a failure, so that a server which closes every watch causes no busy loop. */
const SHORT_WATCH_MS = 500;
const NO_BOOKMARK = new Error("no bookmark came");

/** Lists and watches the metadata of one kind, in one namespace or in all, until stopped. Without `watch`, it polls. */
export class Reflector {
  /** Resolves when the first list is complete or has failed. */
  readonly attempted: Promise<void>;
  readonly #options: ReflectorOptions;
  readonly #log: Logger;
  readonly #done: Promise<void>;
  #request = new AbortController();
  /** False from a failure until the next list or watch succeeds. */
  #synced = false;
  #stopped = false;
  #version?: string;
  /** Whether the server is known to have reached `#version`: by a list, or by the bookmark that ends a watch. */
  #confirmed = false;
  /** Aggregated APIs may send no bookmarks, and neither does the API server for a kind whose cache is idle. */
  #expectsBookmarks = true;
  #failures = 0;
  #lastProblem?: string;
  #onAttempt = (): void => {};

  constructor(options: ReflectorOptions) {
    this.#options = options;
    this.#log = options.log.with({ kind: kindKey(options.resource), namespace: options.namespace });
    this.attempted = new Promise((resolve) => {
      this.#onAttempt = resolve;
    });
    this.#done = this.#run();
  }

  get failing(): boolean {
    return !this.#synced && this.#failures > 0 && !this.#options.optional;
  }

  stop(): Promise<void> {
    this.#stopped = true;
    this.#request.abort();
    return this.#done;
  }

  async #run(): Promise<void> {
    const { after } = this.#options;
    if (after) await Promise.race([after, once(this.#request.signal, "abort")]);
    while (!this.#stopped) {
      this.#request = new AbortController();
      try {
        if (!this.#options.resource.verbs.includes("watch")) await this.#poll();
        else if (this.#version === undefined) await this.#list();
        else await (this.#confirmed ? this.#watch() : this.#confirm());
      } catch (error) {
        if (!this.#stopped) await this.#recover(error);
      }
    }
    this.#onAttempt();
  }

  async #list(): Promise<void> {
    const { observer, timing } = this.#options;
    const listing = observer.listing();
    const { signal } = this.#request;
    const takeIn = async ({ items }: Page): Promise<void> => {
      // This lets the request for the next page leave, so that the server works on that meanwhile.
      await setImmediate();
      signal.throwIfAborted();
      for (const item of items ?? []) listing.add(item.metadata);
    };
    const limit = timing.pageSize;
    let page = await this.#page({ limit });
    while (page.metadata.continue) {
      [page] = await Promise.all([this.#page({ limit, continue: page.metadata.continue }), takeIn(page)]);
    }
    await takeIn(page);
    this.#version = page.metadata.resourceVersion;
    this.#synced = this.#confirmed = true;
    listing.complete();
    this.#onAttempt();
  }

  async #page(query: ApiRequest["query"]): Promise<Page> {
    const { transport, resource, namespace } = this.#options;
    const { signal } = this.#request;
    const accept = acceptMetadata("PartialObjectMetadataList");
    const request = { path: collectionPath(resource, namespace), query, accept, signal };
    const page = await transport.requestObject<Page>(request, (body) => isPageOf(resource, body));
    signal.throwIfAborted();
    if (resource.verbs.includes("watch") && !page.metadata.resourceVersion) {
      throw new Error("the answer is not a Kubernetes list");
    }
    return page;
  }

  async #poll(): Promise<void> {
    await this.#list();
    this.#failures = 0;
    this.#lastProblem = undefined;
    await delay(jitter(this.#options.timing.relistMs), undefined, { signal: this.#request.signal });
  }

  /**
   * After etcd has been restored, the server accepts a watch from a version that it has not reached, and says nothing
   * until it has. So it is asked for its own version first. A restore takes it down, so no answer means a new list too.
   */
  async #confirm(): Promise<void> {
    const version = this.#version;
    this.#version = undefined;
    const { metadata } = await this.#page({ limit: 1 });
    if (Number(metadata.resourceVersion) < Number(version)) {
      this.#log.warn("resource version went backwards, as after a restore of etcd; listing again");
    } else {
      this.#version = version;
      this.#confirmed = true;
    }
  }

  async #watch(): Promise<void> {
    const { transport, resource, namespace, timing } = this.#options;
    const request = this.#request;
    const timeoutSeconds = Math.ceil(timing.watchSeconds * (1 - Math.random() / 2));
    const deadline = setTimeout(() => request.abort(), timeoutSeconds * 1000 + timing.watchGraceMs);
    const silence = setTimeout(() => this.#expectsBookmarks && request.abort(NO_BOOKMARK), timing.bookmarkMs);
    let opened = Number.POSITIVE_INFINITY;
    const lasted = (): boolean => performance.now() - opened >= SHORT_WATCH_MS;
    let last: WatchEvent | undefined;
    this.#confirmed = false;
    try {
      const response = await transport.stream({
        path: collectionPath(resource, namespace),
        query: { watch: true, resourceVersion: this.#version, allowWatchBookmarks: true, timeoutSeconds },
        accept: acceptMetadata("PartialObjectMetadata"),
        signal: request.signal,
      });
      opened = performance.now();
      this.#synced = true;
      if (this.#lastProblem) this.#log.info("watch resumed");
      this.#lastProblem = undefined;
      for await (const events of jsonLines(response)) {
        request.signal.throwIfAborted();
        silence.refresh();
        for (last of events as WatchEvent[]) this.#accept(last);
      }
      if (!lasted()) throw new Error("the watch ended at once");
      this.#confirmed = last?.type === "BOOKMARK";
    } catch (error) {
      if (request.signal.reason !== NO_BOOKMARK) {
        throw request.signal.aborted ? new Error("the connection went silent") : error;
      }
      // Either the connection is dead or this kind has no bookmarks. The next watch will show which.
      this.#log.debug("no bookmark came; watching again");
      this.#expectsBookmarks = false;
    } finally {
      clearTimeout(deadline);
      clearTimeout(silence);
      if (lasted()) this.#failures = 0;
    }
  }

  #accept({ type, object }: WatchEvent): void {
    if (type === "ERROR") throw new ApiError(object.code ?? 500, "watch", object);
    if (type === "BOOKMARK") this.#expectsBookmarks = true;
    else this.#options.observer.changed(object.metadata, type === "DELETED");
    this.#version = object.metadata.resourceVersion;
  }

  async #recover(error: unknown): Promise<void> {
    const { resource, timing, onNotFound, namespace, optional, instrument } = this.#options;
    const reason = reasonFor(error);
    const refused = reason === "refused";
    this.#synced = false;
    if (reason === "expired") {
      this.#version = undefined;
      this.#log.info("resource version expired; listing again");
    } else if (reason === "not_found") {
      this.#version = undefined;
      onNotFound();
      // Discovery would have stopped this watch by now if the kind had gone.
      if (this.#failures > 2) this.#logProblem("warn", "watch interrupted; retrying", error);
    } else if (refused && optional) {
      this.#logProblem("info", "not allowed to watch this kind; doing without", error);
    } else if (refused) {
      const where = namespace ? "this namespace" : "all namespaces";
      this.#logProblem("error", `not allowed to list and watch this kind in ${where}; retrying`, error);
    } else {
      this.#logProblem("warn", "watch interrupted; retrying", error);
    }
    if (!refused || !optional) instrument?.watchRestarted?.(kindKey(resource), reason);
    this.#failures++;
    // A first list that expires is started again, and start-up waits for that unless it keeps happening.
    if (reason !== "expired" || this.#failures > 2) this.#onAttempt();
    this.#request = new AbortController();
    const pause = backoff(this.#failures, timing.retryBaseMs, refused ? timing.refusedCapMs : timing.reconnectCapMs);
    await delay(pause, undefined, { signal: this.#request.signal }).catch(() => {});
  }

  /** A problem that repeats is logged at its level only the first time. */
  #logProblem(level: "info" | "warn" | "error", message: string, error: unknown): void {
    this.#log[message === this.#lastProblem ? "debug" : level](message, { error });
    this.#lastProblem = message;
  }
}

function reasonFor(error: unknown): RestartReason {
  // A resource version is too old after a compaction or a restart, and too new after etcd has been restored.
  const causes = error instanceof ApiError ? error.details.causes : [];
  if (hasStatus(error, 410) || causes?.some(({ reason }) => reason === "ResourceVersionTooLarge")) return "expired";
  if (hasStatus(error, 401, 403)) return "refused";
  return isUnknownPath(error) ? "not_found" : "interrupted";
}
