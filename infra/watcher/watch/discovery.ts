import type { KubeClient } from "../../../shared/kube/client.ts";
import type { ApiResource } from "../../../shared/kube/discovery.ts";
import { ignoreStatus } from "../../../shared/kube/errors.ts";
import type { KindRef } from "../../../shared/kube/objects.ts";
import type { Logger } from "../../../shared/log.ts";
import { backoff, jitter, type Timing } from "../timing.ts";

/** For each kind of one API group, those of the wanted versions that are served. */
export type ServedKinds = Map<string, ApiResource[]>;

/** Asks the API server afresh. A kind that is wanted, or that was served `before`, has an entry even if it is not served. */
export async function discover(
  client: KubeClient,
  group: string,
  wanted: readonly KindRef[],
  before: ServedKinds,
): Promise<ServedKinds> {
  const served: ServedKinds = new Map([...before.keys()].map((kind) => [kind, []]));
  client.discovery.forget(group);
  for (const ref of wanted) {
    const wholeGroup = ref.kind === "*";
    if (!wholeGroup && !served.has(ref.kind)) served.set(ref.kind, []);
    for (const resource of wholeGroup ? await client.kindsIn(group) : [await client.resource(ref)]) {
      if (resource) served.set(resource.kind, [...(served.get(resource.kind) ?? []), resource]);
    }
  }
  // A server that is still starting leaves out kinds, so a kind's disappearance is believed only from one that is ready.
  if ([...served].some(([kind, versions]) => versions.length === 0 && before.get(kind)?.length)) {
    await client.ready().catch(ignoreStatus(403));
  }
  return served;
}

/** Repeats the discovery of one API group: slowly as a rule, quickly when a change is expected, and after a failure. */
export class DiscoveryPoller {
  readonly #read: () => Promise<void>;
  readonly #timing: Timing;
  readonly #log: Logger;
  #timer?: NodeJS.Timeout;
  #intervalMs: number;
  #failures = 0;
  #reading = false;
  #stopped = false;

  constructor(read: () => Promise<void>, timing: Timing, log: Logger) {
    this.#read = read;
    this.#timing = timing;
    this.#log = log;
    this.#intervalMs = timing.discoveryPollMs;
  }

  /** Reads now, and plans the next read. It never rejects. */
  async poll(): Promise<void> {
    if (this.#stopped || this.#reading) return;
    const { discoveryPollMs, retryBaseMs, reconnectCapMs } = this.#timing;
    this.#reading = true;
    this.#intervalMs = Math.min(this.#intervalMs * 3, discoveryPollMs);
    try {
      await this.#read();
      this.#failures = 0;
      this.#pollAfter(jitter(this.#intervalMs));
    } catch (error) {
      if (this.#stopped) return;
      this.#log[this.#failures++ ? "debug" : "warn"]("discovery failed; retrying", { error });
      this.#pollAfter(backoff(this.#failures, retryBaseMs, reconnectCapMs));
    } finally {
      this.#reading = false;
    }
  }

  /** Discovery lags behind a change to a CRD, so it is read soon and then several times more, at growing intervals. */
  expectChange(): void {
    const { retryBaseMs } = this.#timing;
    if (this.#intervalMs <= retryBaseMs) return;
    this.#intervalMs = retryBaseMs;
    if (!this.#reading) this.#pollAfter(retryBaseMs);
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #pollAfter(ms: number): void {
    clearTimeout(this.#timer);
    if (!this.#stopped) this.#timer = setTimeout(() => void this.poll(), ms);
  }
}
