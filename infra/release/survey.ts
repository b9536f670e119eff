import { kinds } from "../../shared/definition/kinds.ts";
import { valueAt } from "../../shared/json.ts";
import type { KubeClient, ListOptions } from "../../shared/kube/client.ts";
import type { ApiResource } from "../../shared/kube/discovery.ts";
import { ApiError, hasStatus, KindNotServedError } from "../../shared/kube/errors.ts";
import { isDeleting, type KindRef, type KubeObject, kindKey, kindOf } from "../../shared/kube/objects.ts";
import { listableResources } from "../../shared/kube/resolve.ts";
import { isUnmoorKey, marksOn, withoutKeys } from "../../shared/stored/index.ts";
import { messageOf, summarize } from "../../shared/text.ts";
import { type Grip, gripsOn } from "./grips.ts";

const LISTS_AT_ONCE = 8;

/** A kind, or with `*` a whole group, that could not be listed. */
export interface Gap extends KindRef {
  reason: string;
}

/** The metadata of what was found in a search of every kind, since a mark may be on any. */
export class Survey {
  readonly objects = new Map<string, KubeObject>();
  readonly gaps = new Map<string, Gap>();
  readonly #client: KubeClient;
  readonly #plurals = new Map<string, string>();
  #resources?: ApiResource[];
  readonly #terminating = new Set<string>();
  readonly #grips = new Map<string, Grip[]>();
  readonly #relatives = new Map<string, Set<KubeObject>>();
  readonly #neighbours = new Map<string, KubeObject[]>();

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** Adds the objects of each kind for which `where` gives options. */
  async search(where: (resource: ApiResource) => ListOptions | undefined): Promise<this> {
    this.#resources ??= await this.#discover();
    const queue = this.#resources.values();
    const work = async (): Promise<void> => {
      for (const resource of queue) {
        const options = where(resource);
        if (options) for (const object of await this.#list(resource, options)) this.add(object, resource);
      }
    };
    await Promise.all(Array.from({ length: LISTS_AT_ONCE }, work));
    return this;
  }

  add(whole: KubeObject, resource: ApiResource): void {
    const { uid, namespace, ownerReferences = [] } = whole.metadata;
    if (this.objects.has(uid)) return;
    const object = slim(whole);
    this.objects.set(uid, object);
    if (kindKey(resource) === kindKey(kinds.Namespace) && isDeleting(object))
      this.#terminating.add(whole.metadata.name);
    this.#plurals.set(kindKey(resource), resource.plural);
    entry(this.#neighbours, `${kindKey(resource)}/${namespace ?? ""}`, []).push(object);
    for (const grip of this.gripsOn(object)) entry(this.#grips, grip.marker.parent.uid, []).push(grip);
    for (const parent of [...ownerReferences, ...marksOn(object.metadata).map((mark) => mark.parent)]) {
      entry(this.#relatives, parent.uid, new Set()).add(object);
    }
  }

  /** Its namespace is being deleted, and takes it along as soon as nothing holds it. */
  isDoomed({ metadata }: KubeObject): boolean {
    return this.#terminating.has(metadata.namespace ?? "");
  }

  gripsOn(object: KubeObject): Grip[] {
    return gripsOn(object, this.#plurals.get(kindKey(kindOf(object))));
  }

  /** By the parent's uid. */
  get grips(): ReadonlyMap<string, Grip[]> {
    return this.#grips;
  }

  /** What a parent owns or has marked. */
  relativesOf(uid: string): KubeObject[] {
    return [...(this.#relatives.get(uid) ?? [])];
  }

  /** A cluster-scoped kind's objects are in no namespace, whichever is asked for. */
  within(kind: KindRef, namespace = ""): KubeObject[] {
    return this.#neighbours.get(`${kindKey(kind)}/${namespace}`) ?? this.#neighbours.get(`${kindKey(kind)}/`) ?? [];
  }

  async #discover(): Promise<ApiResource[]> {
    // A server that is still starting lists too few kinds.
    await this.#client.ready();
    const { resources, failedGroups } = await listableResources(this.#client);
    for (const { group, error } of failedGroups) this.#miss({ group, kind: "*" }, error);
    // Events are many, and nothing waits for one.
    return resources.filter(
      ({ group, kind, verbs }) => verbs.includes("patch") && !(kind === "Event" && /^(events\.k8s\.io)?$/.test(group)),
    );
  }

  async #list(resource: ApiResource, options: ListOptions): Promise<KubeObject[]> {
    try {
      return await this.#client.list(resource, { ...options, metadataOnly: true });
    } catch (error) {
      if (error instanceof ApiError && !hasStatus(error, 401)) this.#miss(resource, error);
      else if (!(error instanceof KindNotServedError)) throw error;
      return [];
    }
  }

  #miss({ group, kind }: KindRef, error: unknown): void {
    const reason = hasStatus(error, 403) ? "forbidden" : messageOf(error);
    this.gaps.set(kindKey({ group, kind }), { group, kind, reason });
  }
}

export function describeGaps(gaps: Iterable<Gap>): string {
  return summarize([...gaps].map((gap) => `${kindKey(gap)} (${gap.reason})`).sort(), 3);
}

function entry<T>(map: Map<string, T>, key: string, empty: T): T {
  if (!map.has(key)) map.set(key, empty);
  return map.get(key) ?? empty;
}

/** A whole cluster has to fit in memory, and other people's annotations can hold a Secret's values. */
function slim({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  const annotations = withoutKeys(metadata.annotations, (key) => !isUnmoorKey(key));
  const managedFields = metadata.managedFields?.flatMap(({ manager, fieldsV1 }) => {
    const finalizers = valueAt(fieldsV1, ["f:metadata", "f:finalizers"]);
    return finalizers ? [{ manager, fieldsV1: { "f:metadata": { "f:finalizers": finalizers } } }] : [];
  });
  return { apiVersion, kind, metadata: { ...metadata, annotations, managedFields } };
}
