// The reads of one attempt. Nothing here can write.
import type { Wake } from "../events/protocol.ts";
import { canonicalJson } from "../json.ts";
import type { ClusterReader, GetOptions, ListOptions } from "../kube/client.ts";
import { hasStatus, KindNotServedError } from "../kube/errors.ts";
import {
  isDeleting,
  type KindRef,
  type KubeObject,
  kindKey,
  kindOf,
  type ObjectRef,
  objectKey,
  refTo,
  withoutVersion,
} from "../kube/objects.ts";
import { isEmptySelector } from "../kube/selector.ts";
import type { Invocation } from "./invocation.ts";
import type { Secrets } from "./secrets.ts";

/** Makes each read once, and collects the wake list: the objects whose change should cause another pass. */
export class Reads {
  /** For discovery, and for the few reads that must be fresh or must not wake the parent. */
  readonly cluster: ClusterReader;
  /** How many objects and lists have come, so that the actor can tell whether any has since some moment. */
  count = 0;
  /** The kinds of which a read has succeeded. */
  readonly answeredKinds = new Set<string>();
  /** Whether an object with a generation has come whole. Only for those can the watcher tell a change of status alone. */
  hasSeenStatus = false;
  readonly #secrets: Secrets;
  readonly #answers = new Map<string, Promise<unknown>>();
  readonly #wakes = new Map<string, Omit<Wake, "names"> & { names?: Set<string> }>();

  constructor({ reader, deadline, secrets }: Invocation) {
    this.#secrets = secrets;
    this.cluster = {
      resource: (kind) => deadline.run(() => reader.resource(kind)),
      kindsIn: (group) => deadline.run(() => reader.kindsIn(group)),
      get: (ref, options) => deadline.run(() => reader.get(ref, options)),
      list: (kind, options) => deadline.run(() => reader.list(kind, options)),
      ready: () => deadline.run(() => reader.ready()),
      version: () => deadline.run(() => reader.version()),
    };
  }

  /** Reads in whatever version is served. An object of a kind that the cluster has stopped serving is absent. */
  async find(ref: ObjectRef, options: GetOptions = {}): Promise<KubeObject | undefined> {
    try {
      return await this.#get(ref, options);
    } catch (error) {
      if (!(error instanceof KindNotServedError)) throw error;
      const other = await this.cluster.resource({ group: kindOf(ref).group, kind: ref.kind });
      if (other && other.apiVersion !== ref.apiVersion) {
        return this.#get({ ...ref, apiVersion: other.apiVersion }, options);
      }
      await this.confirmNotServed();
      return undefined;
    }
  }

  /** Those of `refs` that exist, each once. */
  async findAll(refs: ObjectRef[], options?: GetOptions): Promise<KubeObject[]> {
    const unique = new Map(refs.map((ref) => [objectKey(ref), ref]));
    const objects = await Promise.all([...unique.values()].map((ref) => this.find(ref, options)));
    return objects.filter((object) => object !== undefined);
  }

  /** Reads by name, and wakes the parent when that object changes. */
  async read(kind: KindRef, name: string, options: ListOptions): Promise<KubeObject | undefined> {
    const { apiVersion, namespace } = await this.#locate(kind, options.namespace);
    this.wake(kind, { namespace, names: [name] });
    return this.#get({ apiVersion, kind: kind.kind, namespace, name }, options);
  }

  /** Lists, and wakes the parent when an object enters the result, changes or leaves it. */
  async list(kind: KindRef, options: ListOptions): Promise<KubeObject[]> {
    const { apiVersion, namespace } = await this.#locate(kind, options.namespace);
    const { selector = {}, metadataOnly = false } = options;
    const key = this.#keyFor(`list ${canonicalJson([apiVersion, kind.kind, namespace, selector])}`, metadataOnly);
    const objects = await this.#once(key, () => this.cluster.list(kind, { namespace, selector, metadataOnly }));
    this.answeredKinds.add(kindKey(kind));
    for (const object of objects) this.#note(object, metadataOnly);
    const names = objects.map(({ metadata }) => metadata.name);
    this.wake(kind, isEmptySelector(selector) ? { namespace } : { namespace, selector, names });
    return objects;
  }

  /**
   * Reads a whole collection, in whatever version is served, in place of its objects one by one. Those that `wanted`
   * picks answer later reads.
   */
  async findWhere(kind: KindRef, options: ListOptions, wanted: (object: KubeObject) => boolean): Promise<KubeObject[]> {
    const listed = this.#counted(this.cluster.list(await this.inServedVersion(kind), options));
    const objects = (await this.unlessNotServed(kind, listed))?.filter(wanted) ?? [];
    for (const object of objects) this.remember(object, options.metadataOnly);
    return objects;
  }

  /** With rights in one namespace only, unmoor cannot look, and goes by the namespace controller's own deletes. */
  async isTerminating(name: string): Promise<boolean> {
    const found = await unlessForbidden(this.find(namespaceRef(name), { metadataOnly: true }));
    return Boolean(found && isDeleting(found));
  }

  /** For before the parent has come. A terminating namespace is read again, since the parent may be in its successor. */
  async readNamespaceAhead(name: string): Promise<void> {
    if (await this.isTerminating(name)) this.forget(namespaceRef(name));
  }

  /** The kind as it is given, or without its version if the cluster does not serve that one. */
  async inServedVersion(kind: KindRef): Promise<KindRef> {
    return (await this.cluster.resource(kind)) ? kind : withoutVersion(kind);
  }

  /** The result of a read, or undefined if its kind is served in no version. Objects outlive a single version. */
  async unlessNotServed<T>(kind: KindRef, read: Promise<T>): Promise<T | undefined> {
    try {
      return await read;
    } catch (error) {
      if (!(error instanceof KindNotServedError) || (await this.cluster.resource(withoutVersion(kind)))) throw error;
      await this.confirmNotServed();
      return undefined;
    }
  }

  /** Throws unless the server is ready. One that is still starting lists too few kinds, which must not mean "none left". */
  confirmNotServed(): Promise<void> {
    return this.#once("ready", () => this.cluster.ready());
  }

  wake({ group, kind }: KindRef, { names, ...which }: Omit<Wake, "group" | "kind">): void {
    const key = canonicalJson([kindKey({ group, kind }), which.namespace, which.selector, Boolean(names)]);
    const wake = this.#wakes.get(key) ?? { group, kind, ...which, names: names && new Set() };
    for (const name of names ?? []) wake.names?.add(name);
    this.#wakes.set(key, wake);
  }

  wakeOn(ref: ObjectRef): void {
    this.wake(kindOf(ref), { namespace: ref.namespace, names: [ref.name] });
  }

  get wakes(): Wake[] {
    return [...this.#wakes.values()].map((wake) => ({ ...wake, names: wake.names && [...wake.names] }));
  }

  /** An object that this attempt has created answers the later reads of its name. */
  remember(object: KubeObject, metadataOnly = false): void {
    this.#answers.set(answerKey(nameOf(refTo(object)), metadataOnly), Promise.resolve(object));
  }

  /** For when what a selector matches may have changed since it was listed. */
  forgetLists(): void {
    for (const key of this.#answers.keys()) if (key.startsWith("list ")) this.#answers.delete(key);
  }

  /** Drops an answer that may no longer be true. */
  forget(ref: ObjectRef): void {
    for (const metadataOnly of [true, false]) this.#answers.delete(answerKey(nameOf(ref), metadataOnly));
  }

  async #locate(kind: KindRef, namespace: string | undefined): Promise<{ apiVersion: string; namespace?: string }> {
    const resource = await this.cluster.resource(kind);
    if (resource) return { apiVersion: resource.apiVersion, namespace: resource.namespaced ? namespace : undefined };
    this.wake(kind, { namespace });
    throw new KindNotServedError(kind);
  }

  async #get(ref: ObjectRef, { metadataOnly = false }: GetOptions): Promise<KubeObject | undefined> {
    const key = this.#keyFor(nameOf(ref), metadataOnly);
    const object = await this.#once(key, () => this.cluster.get(ref, { metadataOnly }));
    this.answeredKinds.add(kindKey(kindOf(ref)));
    if (object) this.#note(object, metadataOnly);
    return object;
  }

  /** A whole answer serves a read of metadata too. */
  #keyFor(read: string, metadataOnly: boolean): string {
    return answerKey(read, metadataOnly && !this.#answers.has(answerKey(read, false)));
  }

  #note(object: KubeObject, metadataOnly: boolean): void {
    this.#secrets.note(object);
    this.hasSeenStatus ||= !metadataOnly && object.metadata.generation !== undefined;
  }

  #once<T>(key: string, read: () => Promise<T>): Promise<T> {
    if (!this.#answers.has(key)) this.#answers.set(key, this.#counted(read()));
    return this.#answers.get(key) as Promise<T>;
  }

  /** A read counts when it ends. Until then it may still see a deletion that a confirmation beside it has not. */
  #counted<T>(read: Promise<T>): Promise<T> {
    return read.finally(() => this.count++);
  }
}

/** The result of a request, or undefined if unmoor lacks the right to make it. */
export function unlessForbidden<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch((error: unknown) => {
    // A gateway's 403 has no reason, and says nothing about unmoor's rights.
    if (!hasStatus(error, 403) || error.reason !== "Forbidden") throw error;
    return undefined;
  });
}

function namespaceRef(name: string): ObjectRef {
  return { apiVersion: "v1", kind: "Namespace", name };
}

function nameOf(ref: ObjectRef): string {
  return `${ref.apiVersion} ${objectKey(ref)}`;
}

function answerKey(read: string, metadataOnly: boolean): string {
  return `${read} ${metadataOnly}`;
}
