import { isDeepStrictEqual } from "node:util";
import { canonicalJson, digest, mergePatch } from "../../shared/json.ts";
import { FIELD_MANAGER } from "../../shared/kube/client.ts";
import { matchesSelector } from "../../shared/kube/selector.ts";
import { jsonPatched } from "./json-patch.ts";
import { applied, updated } from "./managed-fields.ts";

/** The engine creates with version 1, which no object has. */
export const FIRST_VERSION = 2;
/** The time stands still, so that equal states stay equal. */
export const NOW = "2030-01-01T00:00:00Z";

const CASCADE_FINALIZERS = { Foreground: "foregroundDeletion", Orphan: "orphan" };

/** What the server throws instead of an answer. */
export class Refusal {
  constructor(status, message, details = {}) {
    Object.assign(this, { status, message, details });
  }
}

/**
 * The model of the API server, with the methods of the real client. It holds one namespace, in which a name is used
 * by one kind only. It replaces objects and never changes them, so servers can share them.
 */
export class ApiServer {
  /** By name. */
  objects;
  /** How many objects each name has had, from which the next one gets its uid. */
  births;

  constructor(objects = {}, births = {}) {
    this.objects = { ...objects };
    this.births = { ...births };
  }

  get({ kind, name }, { metadataOnly } = {}) {
    const object = this.objects[name];
    if (object?.kind !== kind) return undefined;
    return metadataOnly ? { apiVersion: object.apiVersion, kind, metadata: object.metadata } : object;
  }

  list({ kind }, options = {}) {
    return Object.keys(this.objects)
      .sort()
      .flatMap((name) => this.get({ kind, name }, options) ?? [])
      .filter(({ metadata }) => matchesSelector(options.selector ?? {}, metadata.labels));
  }

  create(manifest, { fieldManager = FIELD_MANAGER } = {}) {
    if (this.objects[manifest.metadata.name]) throw new Refusal(409, "it already exists");
    return this.#add(updated(undefined, manifest, fieldManager));
  }

  /** An apply creates a missing object whatever version it names, but not if it names a uid. */
  apply(manifest, { fieldManager }) {
    const before = this.objects[manifest.metadata.name];
    if (!before && manifest.metadata.uid) throw new Refusal(409, "no object has that uid");
    if (!before) return this.#add(applied(undefined, manifest, fieldManager));
    return this.#replace(before, applied(before, manifest, fieldManager));
  }

  patch(ref, patch, { subresource, fieldManager = FIELD_MANAGER } = {}) {
    const before = this.#require(ref);
    const { uid, resourceVersion } = patch.metadata ?? {};
    const allowed = subresource ? { metadata: { uid, resourceVersion }, status: patch.status } : patch;
    return this.#replace(before, updated(before, mergePatch(before, allowed), fieldManager, subresource));
  }

  jsonPatch(ref, operations, { fieldManager = FIELD_MANAGER } = {}) {
    const before = this.#require(ref);
    const after = jsonPatched(before, operations);
    if (!after) throw new Refusal(422, "the server rejected our request due to an error in our request");
    return this.#replace(before, updated(before, after, fieldManager));
  }

  /** Gives the object while finalizers keep it. A second delete replaces the propagation of the first. */
  delete(ref, { propagation, resourceVersion } = {}) {
    const before = this.get(ref);
    if (!before) return undefined;
    const { uid, finalizers = [], generation, deletionTimestamp } = before.metadata;
    if ((ref.uid ?? uid) !== uid) throw new Refusal(409, "the uid in the precondition differs");
    requireVersion(before, resourceVersion);
    const others = finalizers.filter((name) => !Object.values(CASCADE_FINALIZERS).includes(name));
    const metadata = {
      finalizers: others.concat(CASCADE_FINALIZERS[propagation] ?? []),
      generation: generation && generation + (deletionTimestamp ? 0 : 1),
      deletionTimestamp: NOW,
    };
    this.#store(before, mergePatch(before, { metadata }));
    return this.get(ref);
  }

  #require(ref) {
    const object = this.get(ref);
    if (!object) throw new Refusal(404, "not found", { name: ref.name });
    return object;
  }

  #add(object) {
    const { name, namespace } = object.metadata;
    const home = this.objects[namespace];
    if (namespace && !home) throw new Refusal(404, "no such namespace", { name: namespace, kind: "namespaces" });
    if (home?.metadata.deletionTimestamp) {
      throw new Refusal(403, "its namespace is being terminated", { causes: [{ reason: "NamespaceTerminating" }] });
    }
    this.births[name] = (this.births[name] ?? 0) + 1;
    const metadata = {
      uid: uidOf(name, this.births[name]),
      resourceVersion: String(FIRST_VERSION),
      // Of the kinds in the model, only the custom one counts generations.
      generation: object.apiVersion.includes("example.") ? 1 : undefined,
    };
    this.objects[name] = tidy(mergePatch(object, { metadata }));
    return this.objects[name];
  }

  #replace(before, after) {
    const { uid, generation, deletionTimestamp, finalizers = [] } = before.metadata;
    requireVersion(before, after.metadata.resourceVersion);
    if (after.metadata.uid !== uid) throw new Refusal(422, "metadata.uid: field is immutable");
    if (deletionTimestamp && after.metadata.finalizers?.some((name) => !finalizers.includes(name))) {
      throw new Refusal(422, "no new finalizers can be added if the object is being deleted");
    }
    const edited = generation && !isDeepStrictEqual(before.spec, after.spec);
    return this.#store(before, edited ? mergePatch(after, { metadata: { generation: generation + 1 } }) : after);
  }

  /** A write that changes nothing keeps the version, and so does one that ends a deletion. */
  #store(before, given) {
    const after = tidy(given);
    if (isDeepStrictEqual(before, after)) return before;
    const { name, deletionTimestamp, finalizers, resourceVersion } = after.metadata;
    if (deletionTimestamp && !finalizers && !after.spec?.finalizers) {
      delete this.objects[name];
      return after;
    }
    after.metadata.resourceVersion = String(Number(resourceVersion) + 1);
    this.objects[name] = after;
    return after;
  }
}

/** In the form of a real uid, which the keys of marks rely on. */
export function uidOf(name, birth) {
  return `${String(birth).padStart(8, "0")}-0000-0000-0000-${digest(name, 12)}`;
}

function requireVersion({ metadata }, version = metadata.resourceVersion) {
  if (version !== metadata.resourceVersion) throw new Refusal(409, "the object has been modified");
}

/** A copy with sorted keys and without empty metadata, so that equal objects have equal text. */
function tidy(object) {
  const copy = JSON.parse(canonicalJson(object));
  for (const [key, value] of Object.entries(copy.metadata)) {
    if (typeof value === "object" && Object.keys(value).length === 0) delete copy.metadata[key];
  }
  return copy;
}
