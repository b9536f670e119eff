import { setTimeout as delay } from "node:timers/promises";
import type { DeletionMode } from "../../infra/check/fixture.ts";
import type { ObjectHistory } from "../../infra/check/history.ts";
import { pick, type Random } from "../../infra/check/random.ts";
import type { Sandbox } from "../../infra/check/sandbox.ts";
import { hasStatus, isUnavailable, KindNotServedError } from "../../shared/kube/errors.ts";
import { type KubeObject, type ObjectRef, refTo } from "../../shared/kube/objects.ts";

/** One object's life, in a namespace of its own. */
export interface Depot {
  namespace: string;
  ref: ObjectRef;
  spec: { account: string; shelves: number; note: string; audited: boolean };
  foreign: KubeObject[];
  deletion?: {
    mode: DeletionMode;
    /** It had been reconciled, so its guards were on. */
    guarded: boolean;
    /** The garbage collector had had time to learn of its children. */
    known: boolean;
    present: ObjectHistory[];
  };
}

export const MOST_SHELVES = 4;
const MODES: DeletionMode[] = ["background", "foreground", "orphan", "namespace"];
const PROPAGATION = { background: "Background", foreground: "Foreground", orphan: "Orphan" } as const;
/** After an outage, the controller manager's watches back off for up to about this long. */
const RECONNECT_MS = 60_000;

/** Repeats a request until the API server is back. */
export async function patiently<T>(request: () => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + 180_000; ; await delay(250)) {
    try {
      return await request();
    } catch (error) {
      const passing = isUnavailable(error) || hasStatus(error, 403, 429, 500) || error instanceof KindNotServedError;
      if (!passing || Date.now() > deadline) throw error;
    }
  }
}

/** Creates, edits and deletes, as the seed says. */
export class Users {
  readonly depots: Depot[] = [];
  edits = 0;
  /** When the API server's last outage began and ended. */
  outage = { from: 0, to: 0 };
  readonly #sandbox: Sandbox;
  readonly #random: Random;
  readonly #ledger: string;

  constructor(sandbox: Sandbox, random: Random, ledger: string) {
    this.#sandbox = sandbox;
    this.#random = random;
    this.#ledger = ledger;
  }

  /** One change. It keeps the number of live objects near `most`. */
  async act(most: number): Promise<void> {
    const live = this.depots.filter(({ deletion }) => !deletion);
    const [choice, hasty] = [this.#random(), this.#random() < 0.15];
    const depot = hasty ? live.at(-1) : pick(this.#random, live);
    if (!depot || (live.length < most && choice < 0.85)) return this.#create();
    return this.#random() < 0.7 ? this.#edit(depot) : this.#delete(depot, pick(this.#random, MODES));
  }

  #put(apiVersion: string, kind: string, metadata, body = {}): Promise<KubeObject> {
    return patiently(() =>
      this.#sandbox.plane.client.apply({ apiVersion, kind, metadata, ...body }, { fieldManager: "soak" }),
    );
  }

  #spec(namespace: string): Depot["spec"] {
    const shelves = 1 + Math.floor(this.#random() * MOST_SHELVES);
    return {
      account: `${this.#ledger}/${namespace}`,
      shelves,
      note: `edit ${this.edits}`,
      audited: this.#random() < 0.3,
    };
  }

  async #create(): Promise<void> {
    const namespace = `soak-${this.depots.length + 1}`;
    await this.#put("v1", "Namespace", { name: namespace });
    const [foreign] = await Promise.all([
      Promise.all([
        this.#put("v1", "Secret", { namespace, name: "bystander", labels: { depot: "another" } }),
        // Now and then it has the name of a child.
        this.#put("v1", "ConfigMap", { namespace, name: this.#random() < 0.2 ? `shelf-${MOST_SHELVES}` : "bystander" }),
      ]),
      this.#put("v1", "Secret", { namespace, name: "key" }, { stringData: { token: namespace } }),
      this.#put("v1", "Secret", { namespace, name: "record", labels: { depot: "main" } }),
    ]);
    const spec = this.#spec(namespace);
    const object = await this.#put("soak.unmoor.dev/v1", "Depot", { namespace, name: "main" }, { spec });
    this.depots.push({ namespace, ref: refTo(object), spec, foreign });
  }

  async #edit(depot: Depot): Promise<void> {
    this.edits++;
    depot.spec = this.#spec(depot.namespace);
    await patiently(() => this.#sandbox.plane.client.patch(depot.ref, { spec: depot.spec }, { fieldManager: "soak" }));
  }

  async #delete(depot: Depot, mode: DeletionMode): Promise<void> {
    const { plane, history } = this.#sandbox;
    const live = await patiently(() => plane.client.get(depot.ref));
    const present = history.present().filter(({ ref, began }) => ref.namespace === depot.namespace && !began);
    const isOld = ({ metadata }: ObjectHistory) => Date.parse(metadata.creationTimestamp) < this.outage.from - 5_000;
    const known =
      Date.now() > this.outage.to + RECONNECT_MS ||
      (present.some(({ ref }) => ref.kind === "Pod") && present.every(isOld));
    depot.deletion = { mode, guarded: Boolean(live?.status?.note), known, present };
    const namespace = { apiVersion: "v1", kind: "Namespace", name: depot.namespace };
    await patiently(() =>
      mode === "namespace"
        ? plane.client.delete(namespace)
        : plane.client.delete(depot.ref, { propagation: PROPAGATION[mode] }),
    );
  }
}
