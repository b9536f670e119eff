import type { Wake } from "../events/protocol.ts";
import { canonicalJson } from "../json.ts";
import type { ClusterReader, GetOptions, ListOptions } from "../kube/client.ts";
import { KindNotServedError } from "../kube/errors.ts";
import { type KindRef, type KubeObject, kindKey, kindOf, type ObjectRef, objectKey } from "../kube/objects.ts";
import { isEmptySelector } from "../kube/selector.ts";
import type { Secrets } from "./secrets.ts";

/** The reads of one pass. Each is made once, and those that are watched become the reply's wake list. */
export class Observer {
  readonly #reader: ClusterReader;
  readonly #secrets: Secrets;
  readonly #answers = new Map<string, Promise<unknown>>();
  readonly #wakes = new Map<string, Wake>();
  /** Grows with every request, so that a caller can tell whether anything was read since some moment. */
  requests = 0;

  constructor(reader: ClusterReader, secrets: Secrets) {
    this.#reader = reader;
    this.#secrets = secrets;
  }

  /** An object of a kind that the cluster has stopped serving is absent too. */
  async find(ref: ObjectRef, options: GetOptions = {}): Promise<KubeObject | undefined> {
    const { group, kind } = kindOf(ref);
    const read = (apiVersion: string): Promise<KubeObject | undefined> => this.#get({ ...ref, apiVersion }, options);
    try {
      return await read(ref.apiVersion);
    } catch (error) {
      if (!(error instanceof KindNotServedError)) throw error;
      const other = await this.#reader.resource({ group, kind });
      if (other && other.apiVersion !== ref.apiVersion) return read(other.apiVersion);
      await this.confirmNotServed();
      return undefined;
    }
  }

  /** A server that is still starting lists too few kinds, and that must not pass for "none left". */
  confirmNotServed(): Promise<void> {
    return this.#once("ready", () => this.#reader.ready());
  }

  /** Reads by name, and wakes the parent when that changes. */
  async read(kind: KindRef, name: string, options: ListOptions): Promise<KubeObject | undefined> {
    const { apiVersion, namespace } = await this.#locate(kind, options.namespace);
    this.wake(kind, { namespace, names: [name] });
    return this.#get({ apiVersion, kind: kind.kind, namespace, name }, options);
  }

  /** Lists, and wakes the parent when an object enters the result, changes or leaves it. */
  async list(kind: KindRef, options: ListOptions): Promise<KubeObject[]> {
    const { apiVersion, namespace } = await this.#locate(kind, options.namespace);
    const { selector = {}, metadataOnly } = options;
    const objects = await this.#once(canonicalJson([apiVersion, kind.kind, namespace, selector, metadataOnly]), () =>
      this.#reader.list(kind, { namespace, selector, metadataOnly }),
    );
    for (const object of objects) this.#secrets.note(object);
    const names = objects.map(({ metadata }) => metadata.name);
    this.wake(kind, isEmptySelector(selector) ? { namespace } : { namespace, selector, names });
    return objects;
  }

  wake({ group, kind }: KindRef, which: Omit<Wake, "group" | "kind">): void {
    const key = canonicalJson([kindKey({ group, kind }), which.namespace, which.selector, Boolean(which.names)]);
    const names = which.names && [...new Set([...(this.#wakes.get(key)?.names ?? []), ...which.names])];
    this.#wakes.set(key, { group, kind, ...which, names });
  }

  wakeOn(ref: ObjectRef): void {
    this.wake(kindOf(ref), { namespace: ref.namespace, names: [ref.name] });
  }

  get wakes(): Wake[] {
    return [...this.#wakes.values()];
  }

  /** Drops what is known of an object that turned out to exist after all. */
  forget(ref: ObjectRef): void {
    for (const metadataOnly of [true, false]) this.#answers.delete(getKey(ref, metadataOnly));
  }

  async #locate(kind: KindRef, namespace: string | undefined): Promise<{ apiVersion: string; namespace?: string }> {
    const resource = await this.#reader.resource(kind);
    if (resource) return { apiVersion: resource.apiVersion, namespace: resource.namespaced ? namespace : undefined };
    this.wake(kind, { namespace });
    throw new KindNotServedError(kind);
  }

  async #get(ref: ObjectRef, { metadataOnly = false }: GetOptions): Promise<KubeObject | undefined> {
    const key = this.#answers.has(getKey(ref, false)) ? getKey(ref, false) : getKey(ref, metadataOnly);
    const object = await this.#once(key, () => this.#reader.get(ref, { metadataOnly }));
    if (object) this.#secrets.note(object);
    return object;
  }

  #once<T>(key: string, read: () => Promise<T>): Promise<T> {
    if (!this.#answers.has(key)) {
      this.requests++;
      this.#answers.set(key, read());
    }
    return this.#answers.get(key) as Promise<T>;
  }
}

function getKey(ref: ObjectRef, metadataOnly: boolean): string {
  return `${ref.apiVersion} ${objectKey(ref)} ${metadataOnly}`;
}
