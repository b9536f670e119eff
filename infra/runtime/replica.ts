import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import type { KubeClient } from "../../shared/kube/client.ts";
import { whenAborted } from "../cli/signals.ts";
import { type Deliver, startWatcher, type Watcher, type WatcherOptions } from "../watcher/index.ts";
import { ELECTION_TIMING, Election } from "../watcher/leader/election.ts";
import { leaseStore } from "../watcher/leader/lease.ts";
import { defaultLeaseName } from "../watcher/leader/name.ts";
import type { Term } from "../watcher/leader/term.ts";
import { emptyLoad } from "../watcher/load.ts";
import type { Scope } from "../watcher/route/scope.ts";
import type { Service } from "./watch.ts";

/** The client is the one to do a leader's work with: it sends nothing once the term is over. */
export type DeliverWith = (client: KubeClient) => Deliver;

/** Keeps a watcher at work: all the time, or with `--leader-elect` a new one for each term. */
export class Shift {
  /** Absent on a standby. */
  watcher?: Watcher;
  readonly #service: Service;
  readonly #deliverWith: DeliverWith;
  readonly #scope: Scope;
  readonly #election?: Election;

  constructor(service: Service, deliverWith: DeliverWith) {
    const { functions, client, flags, log, stopping, instrument } = service;
    const names = functions.map(({ name }) => name);
    this.#service = service;
    this.#deliverWith = deliverWith;
    this.#scope = { namespaces: flags.namespace, selector: flags.selector, shard: flags.shard };
    if (flags.leaderElect) {
      const lease = flags.lease ?? { namespace: client.namespace, name: defaultLeaseName(names, this.#scope) };
      this.#election = new Election({
        store: leaseStore(client.transport, lease),
        identity: `${hostname()}_${randomBytes(6).toString("hex")}`,
        log: log.with({ lease: `${lease.namespace}/${lease.name}` }),
        lead: (term) => this.#lead(term),
        stopping,
      });
    }
    instrument?.watching?.(() => ({
      leads: !this.standsBy,
      shard: `${flags.shard?.index ?? 0}/${flags.shard?.count ?? 1}`,
      ...(this.watcher?.state() ?? { loads: names.map(emptyLoad), failingKinds: [] }),
    }));
  }

  get standsBy(): boolean {
    return this.#election?.leads === false;
  }

  /** Resolves after the service's `stopping`, when nothing is in flight. */
  run(): Promise<void> {
    const { client, stopping } = this.#service;
    return this.#election?.run() ?? this.#watch({ client, deliver: this.#deliverWith(client) }, stopping);
  }

  /** A standby is ready, or no rolling update could ever replace the leader. */
  async ready(): Promise<void> {
    await this.#service.client.ready();
    if (this.standsBy && this.#election?.trouble) throw new Error(this.#election.trouble);
    // A new leader stays ready while it lists, since its replies and its webhook come through the same Service.
    if (!this.#election && !this.watcher?.isReady()) throw new Error("the watcher has not finished its first lists");
  }

  async #lead(term: Term): Promise<void> {
    const client = this.#service.client.with({ beforeSend: term.check });
    const send = this.#deliverWith(client);
    const deliver: Deliver = async (trigger, signal) => {
      term.check();
      return send(trigger, signal);
    };
    term.signal.addEventListener("abort", () => {
      this.watcher?.abandon();
      client.close();
    });
    const over = AbortSignal.any([term.signal, this.#service.stopping]);
    await this.#watch({ client, deliver, timing: { stopGraceMs: ELECTION_TIMING.drainMs } }, over);
  }

  async #watch(own: Pick<WatcherOptions, "client" | "deliver" | "timing">, over: AbortSignal): Promise<void> {
    const { functions, flags, log, instrument, onReady } = this.#service;
    const { concurrency, resyncSeconds, replyTimeoutSeconds } = flags;
    const timing = { ...own.timing, ...(replyTimeoutSeconds && { replyTimeoutMs: replyTimeoutSeconds * 1000 }) };
    const watcher = startWatcher({
      ...own,
      functions,
      log,
      instrument,
      concurrency,
      resyncSeconds,
      timing,
      scope: this.#scope,
    });
    this.watcher = watcher;
    void watcher.ready.then(() => over.aborted || onReady?.());
    await whenAborted(over);
    await watcher.stop();
    this.watcher = undefined;
  }
}
