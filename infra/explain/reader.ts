import type { ClusterReader, GetOptions, ListOptions } from "../../shared/kube/client.ts";
import type { ApiResource } from "../../shared/kube/discovery.ts";
import {
  type KindRef,
  type KubeObject,
  kindKey,
  kindOf,
  type ObjectRef,
  objectKey,
} from "../../shared/kube/objects.ts";
import { formatSelector } from "../../shared/kube/selector.ts";

const READS_AT_ONCE = 16;

/** All that one look can do to a cluster: read each thing once, a few at a time, and never the body of a Secret. */
export class OnceReader implements ClusterReader {
  readonly #cluster: ClusterReader;
  readonly #reads = new Map<string, Promise<unknown>>();
  readonly #queue: (() => void)[] = [];
  #running = 0;

  constructor(cluster: ClusterReader) {
    this.#cluster = cluster;
  }

  resource(kind: KindRef): Promise<ApiResource | undefined> {
    return this.#cluster.resource(kind);
  }

  kindsIn(group: string): Promise<ApiResource[]> {
    return this.#cluster.kindsIn(group);
  }

  version(): ReturnType<ClusterReader["version"]> {
    return this.#cluster.version();
  }

  ready(): Promise<void> {
    return this.#cluster.ready();
  }

  get(ref: ObjectRef, options: GetOptions = {}): Promise<KubeObject | undefined> {
    const metadataOnly = options.metadataOnly || isSecret(kindOf(ref));
    return this.#once(`get ${objectKey(ref)} ${metadataOnly}`, () => this.#cluster.get(ref, { metadataOnly }));
  }

  list(kind: KindRef, options: ListOptions = {}): Promise<KubeObject[]> {
    const metadataOnly = options.metadataOnly || isSecret(kind);
    const key = `list ${kindKey(kind)} ${options.namespace} ${formatSelector(options.selector ?? {})} ${metadataOnly}`;
    return this.#once(key, () => this.#cluster.list(kind, { ...options, metadataOnly }));
  }

  #once<T>(key: string, read: () => Promise<T>): Promise<T> {
    if (!this.#reads.has(key)) this.#reads.set(key, this.#inTurn(read));
    return this.#reads.get(key) as Promise<T>;
  }

  async #inTurn<T>(read: () => Promise<T>): Promise<T> {
    if (this.#running < READS_AT_ONCE) this.#running++;
    else await new Promise<void>((go) => this.#queue.push(go));
    try {
      return await read();
    } finally {
      const next = this.#queue.shift();
      if (next) next();
      else this.#running--;
    }
  }
}

export function isSecret(kind: KindRef): boolean {
  return kindKey(kind) === "Secret";
}

/** Their bodies say nothing about a deletion. */
export function isBodiless(kind: KindRef): boolean {
  return isSecret(kind) || kindKey(kind) === "ConfigMap";
}
