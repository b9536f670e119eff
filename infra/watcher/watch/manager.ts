import { isAmong } from "../../../shared/definition/kinds.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import type { ApiResource } from "../../../shared/kube/discovery.ts";
import { hasStatus } from "../../../shared/kube/errors.ts";
import { type KindRef, kindKey } from "../../../shared/kube/objects.ts";
import { isPathSegment } from "../../../shared/kube/paths.ts";
import type { Logger } from "../../../shared/log.ts";
import type { Instrument } from "../../../shared/telemetry/instrument.ts";
import { NAMESPACE } from "../route/router.ts";
import { backoff, jitter, type Timing } from "../timing.ts";
import { KindWatch } from "./kind-watch.ts";
import type { KindObserver } from "./reflector.ts";

export interface CatalogOptions {
  client: KubeClient;
  /** The kinds to watch. Of several entries for one kind, the first that is served gives the version. */
  wanted: readonly KindRef[];
  /** Where namespaced kinds are watched. Everywhere when absent. */
  namespaces?: readonly string[];
  instrument?: Instrument;
  observe(kind: KindRef, namespace?: string): KindObserver;
  /** A kind has come or gone, or one of its wanted versions has. Also called for each kind's first state. */
  onServed(kind: KindRef, served: boolean): void;
  timing: Timing;
  log: Logger;
}

interface Group {
  name: string;
  wanted: KindRef[];
  /** Wanted for as long as a derived function names them. */
  subscribed: KindRef[];
  /** Kinds whose coming and going matters, though their objects are not watched. */
  followed: Set<string>;
  /** The wanted versions that are served, by kind. */
  served: Map<string, ApiResource[]>;
  timer?: NodeJS.Timeout;
  refreshing: boolean;
  intervalMs: number;
  failures: number;
}

/** Their names may come from users' specs, and each costs requests at every poll. Resync covers the rest. */
const MAX_FOLLOWED = 100;
const CRD: KindRef = { group: "apiextensions.k8s.io", version: "v1", kind: "CustomResourceDefinition" };

/** Keeps one reflector running for each wanted kind that the cluster serves at present. */
export class Catalog {
  /** Resolves when the API server has answered, and each first list is complete or has failed. */
  readonly ready: Promise<void>;
  readonly #options: CatalogOptions;
  readonly #groups = new Map<string, Group>();
  readonly #reflectors = new Map<string, KindWatch>();
  #following = 0;
  #stopped = false;
  #onContact = (): void => {};

  constructor(options: CatalogOptions) {
    this.#options = options;
    for (const kind of [...options.wanted, CRD]) this.#group(kind.group).wanted.push(kind);
    const contact = new Promise<void>((resolve) => {
      this.#onContact = resolve;
    });
    this.ready = this.#start(contact);
  }

  /** Reports the kind to `onServed` from now on. */
  follow({ group: name, kind }: KindRef): void {
    if (this.#following >= MAX_FOLLOWED || (name && !isPathSegment(name))) return;
    const group = this.#group(name);
    if (group.followed.has(kind) || group.wanted.some((entry) => [kind, "*"].includes(entry.kind))) return;
    group.followed.add(kind);
    this.#following++;
    this.#hurry(name);
  }

  /** Replaces the kinds that are watched beside the fixed ones, and lists those in `relist` again. */
  want(kinds: readonly KindRef[], relist: readonly KindRef[]): void {
    if (this.#stopped) return;
    for (const { group } of kinds) this.#group(group);
    for (const group of this.#groups.values()) {
      const subscribed = kinds.filter((kind) => kind.group === group.name);
      if (JSON.stringify(subscribed) === JSON.stringify(group.subscribed)) continue;
      group.subscribed = subscribed;
      this.#hurry(group.name);
    }
    for (const [key, reflector] of [...this.#reflectors]) {
      const { resource } = reflector;
      if (!isAmong(relist, resource)) continue;
      void reflector.stop();
      this.#reflectors.delete(key);
      this.#watch({ group: resource.group, kind: resource.kind }, resource);
    }
  }

  servedVersions({ group, kind }: KindRef): string[] {
    return (this.#groups.get(group)?.served.get(kind) ?? []).map(({ version }) => version);
  }

  /** Whether the kind's watch is in working order. */
  isCurrent(kind: KindRef): boolean {
    return this.#reflectors.get(kindKey(kind))?.current ?? false;
  }

  failingKinds(): string[] {
    return [...this.#reflectors].flatMap(([kind, { failing }]) => (failing ? [kind] : []));
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#onContact();
    for (const group of this.#groups.values()) clearTimeout(group.timer);
    await Promise.all([...this.#reflectors.values()].map((reflector) => reflector.stop()));
  }

  async #start(contact: Promise<void>): Promise<void> {
    // One group alone is asked until the server answers, so that an outage is not taken for many failed groups.
    const first = this.#group(CRD.group);
    void this.#refresh(first);
    await contact;
    await Promise.all([...this.#groups.values()].map((group) => group !== first && this.#refresh(group)));
    await Promise.all([...this.#reflectors.values()].map(({ attempted }) => attempted));
  }

  #group(name: string): Group {
    const group: Group = this.#groups.get(name) ?? {
      name,
      wanted: [],
      subscribed: [],
      followed: new Set(),
      served: new Map(),
      refreshing: false,
      intervalMs: this.#options.timing.discoveryPollMs,
      failures: 0,
    };
    this.#groups.set(name, group);
    return group;
  }

  /** Discovery lags behind a definition's change, so it is read again several times, ever more slowly. */
  #hurry(name: string): void {
    const group = this.#groups.get(name);
    const { retryBaseMs } = this.#options.timing;
    if (!group || group.intervalMs <= retryBaseMs) return;
    group.intervalMs = retryBaseMs;
    if (!group.refreshing) this.#schedule(group, retryBaseMs);
  }

  #schedule(group: Group, ms: number): void {
    clearTimeout(group.timer);
    if (!this.#stopped) group.timer = setTimeout(() => void this.#refresh(group), ms);
  }

  async #refresh(group: Group): Promise<void> {
    if (this.#stopped || group.refreshing) return;
    const { timing, log } = this.#options;
    group.refreshing = true;
    group.intervalMs = Math.min(group.intervalMs * 3, timing.discoveryPollMs);
    try {
      const found = await this.#discover(group);
      if (this.#stopped) return;
      for (const [kind, versions] of found) this.#update(group, kind, versions);
      group.failures = 0;
      this.#onContact();
      this.#schedule(group, jitter(group.intervalMs));
    } catch (error) {
      if (this.#stopped) return;
      log[group.failures++ ? "debug" : "warn"]("discovery failed; retrying", { group: group.name, error });
      this.#schedule(group, backoff(group.failures, timing.retryBaseMs, timing.reconnectCapMs));
    } finally {
      group.refreshing = false;
    }
  }

  async #discover(group: Group): Promise<Map<string, ApiResource[]>> {
    const { client } = this.#options;
    const found = new Map<string, ApiResource[]>([...group.served.keys()].map((kind) => [kind, []]));
    const followed = [...group.followed].map((kind) => ({ group: group.name, kind }));
    client.discovery.forget(group.name);
    for (const wanted of [...group.wanted, ...group.subscribed, ...followed]) {
      const whole = wanted.kind === "*";
      if (!whole && !found.has(wanted.kind)) found.set(wanted.kind, []);
      for (const resource of whole ? await client.kindsIn(group.name) : [await client.resource(wanted)]) {
        if (resource) found.set(resource.kind, [...(found.get(resource.kind) ?? []), resource]);
      }
    }
    // A server that is still starting leaves out kinds that it is about to serve.
    if ([...found].some(([kind, versions]) => versions.length === 0 && group.served.get(kind)?.length)) {
      await client.ready().catch((error: unknown) => {
        if (!hasStatus(error, 403, 404)) throw error;
      });
    }
    return found;
  }

  #update(group: Group, name: string, versions: ApiResource[]): void {
    const before = group.served.get(name);
    group.served.set(name, versions);
    const kind = { group: group.name, kind: name };
    const [resource] = versions;
    const wanted = isAmong([...group.wanted, ...group.subscribed], kind);
    this.#watch(kind, wanted ? resource : undefined);
    if (!wanted && !group.followed.has(name)) {
      group.served.delete(name);
      this.#options.onServed(kind, false);
      return;
    }
    const spell = (list: ApiResource[]): string => [...new Set(list.map(({ version }) => version))].join();
    if (before && spell(before) === spell(versions)) return;
    if (wanted) {
      const { log } = this.#options;
      const fields = { kind: kindKey(kind), version: resource?.version };
      if (resource) log[before ? "info" : "debug"]("kind is served", fields);
      else log.warn(before ? "kind is no longer served" : "kind is not served; waiting for it", fields);
      if (resource && !resource.verbs.includes("watch")) {
        log.warn("kind cannot be watched; its changes are seen only at resync", { kind: kindKey(kind) });
      }
    }
    this.#options.onServed(kind, resource !== undefined);
  }

  #watch(kind: KindRef, resource: ApiResource | undefined): void {
    const { client, namespaces, instrument, timing, log } = this.#options;
    const key = kindKey(kind);
    const running = this.#reflectors.get(key);
    if (running?.resource.version === resource?.version) return;
    void running?.stop();
    this.#reflectors.delete(key);
    if (!resource?.verbs.includes("watch")) return;
    const observe = (namespace?: string): KindObserver => {
      const observer = this.#options.observe(kind, namespace);
      return key === kindKey(CRD) ? this.#alsoHurrying(observer) : observer;
    };
    // No Role can grant these two. Discovery is polled as well, and a function reads its namespace for itself.
    const optional = namespaces && [CRD, NAMESPACE].some((other) => kindKey(other) === key);
    const onNotFound = (): void => this.#hurry(kind.group);
    const { transport } = client;
    this.#reflectors.set(
      key,
      new KindWatch({ transport, resource, namespaces, optional, observe, onNotFound, instrument, timing, log }),
    );
  }

  #alsoHurrying(observer: KindObserver): KindObserver {
    return {
      listing: () => {
        const { add, complete } = observer.listing();
        return {
          add,
          complete: () => {
            complete();
            // Definitions may have come or gone since discovery was last read.
            for (const group of this.#groups.values()) if (group.name.includes(".")) this.#hurry(group.name);
          },
        };
      },
      changed: (metadata, gone) => {
        observer.changed(metadata, gone);
        this.#hurry(metadata.name.slice(metadata.name.indexOf(".") + 1));
      },
    };
  }
}
