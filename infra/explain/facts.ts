import type { DescribedTeardown } from "../../shared/engine/index.ts";
import type { ApiResource } from "../../shared/kube/discovery.ts";
import {
  describeRef,
  type KindRef,
  type KubeObject,
  kindKey,
  kindOf,
  type ObjectRef,
  type OwnerReference,
  objectKey,
  refTo,
} from "../../shared/kube/objects.ts";
import type { Served } from "../../shared/kube/resolve.ts";
import type { Unknown } from "./model.ts";
import { grouped } from "./objects.ts";
import { isBodiless } from "./reader.ts";

export type Query =
  | { type: "object"; ref: ObjectRef; full: boolean }
  | { type: "list"; kind: KindRef; namespace?: string; label?: string }
  | { type: "code"; parent: KubeObject; function: string }
  | { type: "policy" };

export type Answer = { value: unknown } | { reason: string; serverFault: boolean };

/** Stands for what could not be read, or has not been yet. It is never the same as "absent". */
export const UNKNOWN = Symbol("unknown");
export type Maybe<T> = T | typeof UNKNOWN;

export function known<T>(value: Maybe<T>): T | undefined {
  return value === UNKNOWN ? undefined : value;
}

export function queryKey(query: Query): string {
  if (query.type === "object") return `${query.full ? "body" : "metadata"} ${objectKey(query.ref)}`;
  if (query.type === "list") return `list ${kindKey(query.kind)}/${query.namespace ?? ""}/${query.label ?? ""}`;
  return query.type === "code" ? `code ${query.parent.metadata.uid}/${query.function}` : query.type;
}

export interface Survey {
  objects: KubeObject[];
  /** False when some kind could not be listed. */
  complete: boolean;
}

interface OwnerIndex {
  byOwner: Map<string, KubeObject[]>;
  complete: boolean;
}

/**
 * What has been read of a cluster. Asking for anything else gives UNKNOWN and notes the question, so the diagnosis stays
 * synchronous and pure: it is simply run again once its questions are answered.
 */
export class Facts {
  readonly served: Served;
  readonly wanted = new Map<string, Query>();
  readonly unknown = new Map<string, Unknown>();
  readonly #answers: ReadonlyMap<string, Answer>;
  readonly #resources: Map<string, ApiResource>;
  readonly #names = new Map<string, Map<string, KubeObject>>();
  readonly #indexes = new Map<string, OwnerIndex>();

  constructor(served: Served, answers: ReadonlyMap<string, Answer>) {
    this.served = served;
    this.#answers = answers;
    this.#resources = new Map(served.resources.map((resource) => [kindKey(resource), resource]));
  }

  resource(kind: KindRef): ApiResource | undefined {
    return this.#resources.get(kindKey(kind));
  }

  /** Its metadata at least. With a uid in the reference, a namesake counts as absent. */
  get(ref: ObjectRef, withBody = false): Maybe<KubeObject | undefined> {
    const resource = this.resource(kindOf(ref));
    if (!resource) return this.#unserved(kindOf(ref), undefined);
    const namespace = resource.namespaced ? ref.namespace : undefined;
    if (resource.namespaced && !namespace) return undefined;
    const named = { apiVersion: resource.apiVersion, kind: ref.kind, namespace, name: ref.name };
    const full = withBody && !isBodiless(resource);
    const listed = full ? undefined : this.#listed(resource, namespace);
    const found = listed
      ? listed.get(ref.name)
      : this.#ask<KubeObject | undefined>({ type: "object", ref: named, full }, describeRef(named));
    return found !== UNKNOWN && ref.uid && found?.metadata.uid !== ref.uid ? undefined : found;
  }

  /** With spec and status where they can be had. */
  body(object: KubeObject): KubeObject {
    return "spec" in object || "status" in object ? object : (known(this.get(refTo(object), true)) ?? object);
  }

  owner(object: KubeObject, { apiVersion, kind, name, uid }: OwnerReference): Maybe<KubeObject | undefined> {
    return this.get({ apiVersion, kind, name, uid, namespace: object.metadata.namespace });
  }

  /** In all namespaces when none is given. `label` is a key that the objects must have. */
  list(kind: KindRef, within?: string, label?: string): Maybe<KubeObject[]> {
    const resource = this.resource(kind);
    if (!resource) return this.#unserved(kind, []);
    const namespace = resource.namespaced ? within : undefined;
    const where = namespace ? ` in ${namespace}` : resource.namespaced ? " in all namespaces" : "";
    return this.#ask({ type: "list", kind: resource, namespace, label }, `${typeName(resource)}${where}`);
  }

  /** Everything in a namespace or, without one, in the cluster. */
  survey(namespace?: string, label?: string): Survey {
    return this.#survey(({ namespaced }) => namespaced || !namespace, namespace, label);
  }

  /** Those of a Namespace are sought inside it and among cluster-scoped objects, but not in every other namespace. */
  dependents(owner: KubeObject): Survey {
    const { name, namespace, uid } = owner.metadata;
    const everything = this.#indexes.get("");
    const index = isKind(owner, "Namespace")
      ? this.#index(`around ${name}`, () => this.#survey(() => true, name))
      : everything?.complete
        ? everything
        : this.#index(namespace ?? "", () => this.survey(namespace));
    return { objects: index.byOwner.get(uid) ?? [], complete: index.complete };
  }

  /** Why the server itself cannot list a kind, as when its conversion webhook is down. */
  listFault(kind: KindRef, namespace: string): string | undefined {
    const answer = this.#answers.get(queryKey({ type: "list", kind, namespace }));
    return answer && "reason" in answer && answer.serverFault ? answer.reason : undefined;
  }

  /** What the function's own code says of a parent. */
  code(parent: KubeObject, name: string): Maybe<DescribedTeardown> {
    const what = `the stages that function ${name} gives ${describeRef(refTo(parent))}`;
    return this.#ask({ type: "code", parent, function: name }, what);
  }

  /** Undefined when the hold policy is installed. */
  policyWarning(): Maybe<string | undefined> {
    return this.#ask({ type: "policy" }, "the hold policy");
  }

  /** Events own nothing and wait for nothing. */
  #survey(among: (resource: ApiResource) => boolean, namespace?: string, label?: string): Survey {
    const lists = this.served.resources
      .filter((resource) => resource.kind !== "Event" && resource.verbs.includes("delete") && among(resource))
      .map((resource) => this.list(resource, namespace, label));
    for (const { group } of this.served.failedGroups) this.#unserved({ group, kind: "" }, undefined);
    return {
      objects: lists.flatMap((list) => known(list) ?? []),
      complete: !lists.includes(UNKNOWN) && this.served.failedGroups.length === 0,
    };
  }

  #index(key: string, survey: () => Survey): OwnerIndex {
    const remembered = this.#indexes.get(key);
    if (remembered) return remembered;
    const { objects, complete } = survey();
    const owned = objects.flatMap((object) =>
      (object.metadata.ownerReferences ?? []).map(({ uid }): [string, KubeObject] => [uid, object]),
    );
    const index = { byOwner: grouped(owned), complete };
    this.#indexes.set(key, index);
    return index;
  }

  #ask<T>(query: Query, what: string): Maybe<T> {
    const key = queryKey(query);
    const answer = this.#answers.get(key);
    if (answer && "value" in answer) return answer.value as T;
    if (answer) this.unknown.set(what, { what, reason: answer.reason });
    else this.wanted.set(key, query);
    return UNKNOWN;
  }

  #unserved<T>({ group }: KindRef, nothing: T): Maybe<T> {
    if (!this.served.failedGroups.some((failed) => failed.group === group)) return nothing;
    const what = `API group ${group}`;
    this.unknown.set(what, { what, reason: "unavailable" });
    return UNKNOWN;
  }

  #listed(kind: KindRef, namespace?: string): Map<string, KubeObject> | undefined {
    const key = queryKey({ type: "list", kind, namespace });
    const answer = this.#answers.get(key);
    if (answer && "value" in answer && !this.#names.has(key)) {
      this.#names.set(key, new Map((answer.value as KubeObject[]).map((object) => [object.metadata.name, object])));
    }
    return this.#names.get(key);
  }
}

/** `deployments.apps`, as kubectl and RBAC name it. */
export function typeName({ plural, group }: ApiResource): string {
  return group ? `${plural}.${group}` : plural;
}

/** `key` is as `kindKey` gives it. */
export function isKind(object: Pick<KubeObject, "apiVersion" | "kind">, key: string): boolean {
  return kindKey(kindOf(object)) === key;
}
