// Serves the reads of many passes from a few lists. Its answers are as old as those lists, so nothing may be written on
// their strength. It lasts for one sweep.
import { canonicalJson } from "../json.ts";
import type { ClusterReader, GetOptions, ListOptions } from "../kube/client.ts";
import { type KindRef, type KubeObject, kindOf, type ObjectRef, objectKey, refTo } from "../kube/objects.ts";
import { formatSelector, type LabelSelector, matchesSelector } from "../kube/selector.ts";
import { keyInFinalizer, parseMarkKey } from "../stored/index.ts";

/** A collection is listed once reads have found this many of the parents' objects in it, or made this many selections. */
const FINDS_BEFORE_LIST = 3;
/** A read costs about as much as this many items of a list. So a collection of mostly other people's is not read out. */
const ITEMS_PER_PARENT = 20;
/** Answers are kept as JSON, which takes less room. Beyond this much of it, objects are read one by one. */
const MAX_CHARACTERS = 64 * 1024 * 1024;

/** All objects of a collection as JSON, under each of their `termsOf`. */
type Index = Map<string, string[]>;

export class BulkReader implements ClusterReader {
  readonly #reader: ClusterReader;
  readonly #uids: Set<string | undefined>;
  readonly #namespaces: Set<string | undefined>;
  readonly #answers = new Map<string, string>();
  readonly #collections = new Map<string, { found: Set<string>; listed?: Promise<unknown> }>();
  readonly #selections = new Map<string, { asked: Set<string>; index?: Promise<Index | undefined> }>();
  #room = MAX_CHARACTERS;

  constructor(reader: ClusterReader, parents: readonly Pick<ObjectRef, "namespace" | "uid">[]) {
    this.#reader = reader;
    this.#uids = new Set(parents.flatMap(({ uid }) => uid ?? []));
    this.#namespaces = new Set(parents.map(({ namespace }) => namespace));
  }

  resource: ClusterReader["resource"] = (kind) => this.#reader.resource(kind);
  kindsIn: ClusterReader["kindsIn"] = (group) => this.#reader.kindsIn(group);
  ready: ClusterReader["ready"] = () => this.#once("ready", () => this.#reader.ready());
  version: ClusterReader["version"] = () => this.#once("version", () => this.#reader.version());

  async list(kind: KindRef, options: ListOptions = {}): Promise<KubeObject[]> {
    const key = canonicalJson([kind.group, kind.version, kind.kind, options]);
    const fromServer = (): Promise<KubeObject[]> => this.#once(key, () => this.#reader.list(kind, options));
    if (options.trim || options.enough) return fromServer();
    const { selector = {}, metadataOnly = false } = options;
    // This refuses the selectors that the client refuses.
    formatSelector(selector);
    const namespace = (await this.resource(kind))?.namespaced ? options.namespace : undefined;
    const scope = this.#scopeFor(namespace);
    const name = [kind.group, kind.version, kind.kind, scope, metadataOnly].join(" ");
    const selections = this.#selections.get(name) ?? { asked: new Set() };
    this.#selections.set(name, selections);
    if (!selections.index && selections.asked.add(key).size === FINDS_BEFORE_LIST) {
      selections.index = this.#indexAll(kind, scope, metadataOnly);
    }
    const index = await selections.index;
    return (index && select(index, namespace, selector)) ?? fromServer();
  }

  async get(ref: ObjectRef, { metadataOnly = false }: GetOptions = {}): Promise<KubeObject | undefined> {
    const namespace = this.#scopeFor(ref.namespace);
    const name = [ref.apiVersion, ref.kind, namespace, metadataOnly].join(" ");
    const collection = this.#collections.get(name) ?? { found: new Set() };
    this.#collections.set(name, collection);
    await collection.listed;
    return this.#once(keyOf(ref, metadataOnly), async () => {
      const object = await this.#reader.get(ref, { metadataOnly });
      if (object && this.#isOurs(object) && collection.found.add(objectKey(ref)).size === FINDS_BEFORE_LIST) {
        collection.listed ??= this.#listOurs(kindOf(ref), namespace, metadataOnly);
      }
      return object;
    });
  }

  /** Where the parents are spread thinly, a list for each namespace would save nothing. */
  #scopeFor(namespace: string | undefined): string | undefined {
    const isSpread = this.#namespaces.size > 1 && this.#namespaces.size * ITEMS_PER_PARENT > this.#uids.size;
    return isSpread || this.#namespaces.has(undefined) ? undefined : namespace;
  }

  /** Only a whole collection shows what a selector matches. So one that is too large, or whose list fails, gives nothing. */
  async #indexAll(kind: KindRef, namespace: string | undefined, metadataOnly: boolean): Promise<Index | undefined> {
    const index: Index = new Map();
    const seen = new Set<string>();
    let size = 0;
    const trim = (object: KubeObject): KubeObject => {
      const text = JSON.stringify(object);
      const key = objectKey(refTo(object));
      // An object comes twice when an expired list starts over.
      const isFutile = seen.has(key) || seen.add(key).size > this.#uids.size * ITEMS_PER_PARENT;
      if (isFutile || text.length > this.#room) throw new Error("the rest of the list is not wanted");
      this.#room -= text.length;
      size += text.length;
      for (const term of termsOf(object.metadata.namespace, object.metadata.labels)) {
        if (!index.has(term)) index.set(term, []);
        index.get(term)?.push(text);
      }
      return NOTHING;
    };
    try {
      await this.#reader.list(kind, { namespace, metadataOnly, trim });
      return index;
    } catch {
      this.#room += size;
      return undefined;
    }
  }

  /** Whatever a failed list lacks is read by itself. */
  #listOurs(kind: KindRef, namespace: string | undefined, metadataOnly: boolean): Promise<unknown> {
    const trim = (object: KubeObject): KubeObject => {
      if (this.#isOurs(object)) this.#keep(keyOf(refTo(object), metadataOnly), object);
      return NOTHING;
    };
    const enough = this.#uids.size * ITEMS_PER_PARENT;
    return Promise.allSettled([this.#reader.list(kind, { namespace, metadataOnly, enough, trim })]);
  }

  /** Whether it is one of the parents, has the mark of one, or is the namespace of one. */
  #isOurs({ kind, metadata: { uid, name, labels = {}, finalizers = [] } }: KubeObject): boolean {
    const isMark = (key: string): boolean => this.#uids.has(parseMarkKey(keyInFinalizer(key))?.uid);
    const isHome = kind === "Namespace" && this.#namespaces.has(name);
    return isHome || this.#uids.has(uid) || [...Object.keys(labels), ...finalizers].some(isMark);
  }

  async #once<T>(key: string, read: () => Promise<T>): Promise<T> {
    const kept = this.#answers.get(key);
    if (kept) return JSON.parse(kept) ?? undefined;
    const answer = await read();
    this.#keep(key, answer);
    return answer;
  }

  #keep(key: string, answer: unknown): void {
    const text = JSON.stringify(answer ?? null);
    if (text.length > this.#room) return;
    this.#room -= text.length;
    this.#answers.set(key, text);
  }
}

/** Stands in a list's result for each object, so that none stays in memory twice. */
const NOTHING = {} as KubeObject;

function keyOf(ref: ObjectRef, metadataOnly: boolean): string {
  return `${ref.apiVersion} ${objectKey(ref)} ${metadataOnly}`;
}

function termsOf(namespace: string | undefined, labels: Record<string, string> = {}): string[] {
  return [...(namespace ? [namespace] : []), ...Object.entries(labels).map(([key, value]) => `${key}=${value}`)];
}

/** Undefined where so many objects come into question that a read costs no more. */
function select(index: Index, namespace: string | undefined, selector: LabelSelector): KubeObject[] | undefined {
  const candidates = termsOf(namespace, selector.matchLabels).map((term) => index.get(term) ?? []);
  const [fewest] = candidates.sort((a, b) => a.length - b.length);
  if (!fewest || fewest.length > ITEMS_PER_PARENT) return undefined;
  return fewest
    .map((text): KubeObject => JSON.parse(text))
    .filter(
      ({ metadata }) => (!namespace || metadata.namespace === namespace) && matchesSelector(selector, metadata.labels),
    );
}
