import type { FunctionDefinition } from "../definition/function.ts";
import { kinds } from "../definition/kinds.ts";
import type { Hints, ReplyData, ReplyType, WriteRecord } from "../events/protocol.ts";
import type { JsonObject } from "../json.ts";
import type { ClusterReader, KubeClient } from "../kube/client.ts";
import type { ApiResource } from "../kube/discovery.ts";
import { hasStatus } from "../kube/errors.ts";
import { isDeleting, type KubeObject, type ObjectRef, refTo } from "../kube/objects.ts";
import type { Logger } from "../log.ts";
import type { Marker } from "../stored/index.ts";
import type { Instrument } from "../telemetry/instrument.ts";
import { patchBetween } from "./meaning.ts";
import { Observer } from "./observer.ts";
import type { Secrets } from "./secrets.ts";
import { predict, recordOf, send, type Write } from "./writes.ts";

export interface Runtime {
  reader: ClusterReader;
  /** Without it nothing is written or called, and the result lists what would be. */
  writer?: KubeClient;
  log: Logger;
  instrument?: Pick<Instrument, "pass">;
}

/** What a pass concludes. */
export interface Verdict extends Omit<ReplyData, keyof ObjectRef | "writes" | "wakeOn"> {
  type: ReplyType;
}

/** What an invocation remembers when a conflict makes it start its pass again. */
export interface Journal {
  writes: WriteRecord[];
  /** Children made since the parent was last seen alive. */
  created: KubeObject[];
  /** `UID/STAGE` of each cleanup that has succeeded. */
  cleanedUp: Set<string>;
  secrets: Secrets;
}

/** Something changed between a read and the write planned from it. The pass starts again. */
export class StaleError extends Error {
  override readonly name = "StaleError";
}

/** One look at one parent, and the only way from a plan to the cluster. */
export class Pass {
  readonly fn: FunctionDefinition;
  readonly resource: ApiResource;
  readonly runtime: Runtime;
  readonly hints: Hints;
  readonly journal: Journal;
  readonly observer: Observer;
  readonly marker: Marker;
  /** The parent as it was read. */
  readonly observed: KubeObject;
  /** When it was asked for, by `performance.now()`. */
  readonly readAt: number;
  readonly now = new Date();
  /** From an object's uid and version to what this pass's write made of it. */
  readonly #successors = new Map<string, KubeObject>();
  #confirmedAt = 0;

  constructor(
    parts: Pick<Pass, "fn" | "resource" | "runtime" | "hints" | "journal" | "observed">,
    readAt = performance.now(),
  ) {
    this.fn = parts.fn;
    this.resource = parts.resource;
    this.runtime = parts.runtime;
    this.hints = parts.hints;
    this.journal = parts.journal;
    this.observed = parts.observed;
    this.readAt = readAt;
    this.observer = new Observer(parts.runtime.reader, parts.journal.secrets);
    parts.journal.secrets.note(parts.observed);
    this.marker = { function: this.fn.name, parent: { ...refTo(this.observed), uid: this.observed.metadata.uid } };
  }

  /** The parent with this pass's writes. */
  get parent(): KubeObject {
    return this.latest(this.observed);
  }

  get hasFinalizer(): boolean {
    return this.parent.metadata.finalizers?.includes(this.fn.finalizer) ?? false;
  }

  /** An object that was read in this pass, with this pass's writes. */
  latest(object: KubeObject): KubeObject {
    const next = this.#successors.get(versionKey(object));
    if (!next) return object;
    return versionKey(next) === versionKey(object) ? next : this.latest(next);
  }

  async write(write: Write): Promise<KubeObject | undefined> {
    const { writer } = this.runtime;
    const ofParent = write.verb !== "create" && write.object.metadata.uid === this.marker.parent.uid;
    // A child that was read as missing or changed may be the work of a deletion that began after the parent was read.
    if (!ofParent && !isDeleting(this.parent) && this.#confirmedAt !== this.observer.requests) await this.confirm();
    const { secrets } = this.journal;
    if (write.verb !== "delete")
      secrets.note("manifest" in write ? write.manifest : { ...write.object, ...write.patch });
    // The API server quotes what it refuses.
    const refused = (error: unknown): never => rethrowStale(secrets.censor(error));
    const after = writer ? await send(writer, write).catch(refused) : predict(write, this.now);
    const record = recordOf(write, after, secrets);
    this.journal.writes.push(writer ? record : { ...record, echo: undefined, digest: undefined });
    if (write.verb === "create") {
      if (writer && after) this.journal.created.push(after);
    } else if (after) {
      this.#successors.set(versionKey(write.object), after);
    }
    if (ofParent && !isDeleting(write.object)) this.#confirmed();
    return after;
  }

  /** Brings the parent's finalizer and annotations to this state. Undefined removes an annotation. */
  async writeMetadata(
    wanted: { finalizer?: boolean; annotations?: Record<string, string | undefined> },
    why: string,
  ): Promise<void> {
    const { parent, fn } = this;
    const { annotations = {}, finalizers = [] } = parent.metadata;
    const metadata: JsonObject = {};
    const changes = patchBetween(annotations, { ...annotations, ...wanted.annotations }, ["annotations"]);
    if (changes) metadata.annotations = changes;
    if (wanted.finalizer === !this.hasFinalizer) {
      const others = finalizers.filter((name) => name !== fn.finalizer);
      metadata.finalizers = wanted.finalizer ? [...others, fn.finalizer] : others;
    }
    if (Object.keys(metadata).length > 0) await this.write({ verb: "patch", object: parent, patch: { metadata }, why });
  }

  /** Makes sure that the parent is still alive and its spec still the one that this pass works from. */
  async confirm(): Promise<void> {
    if (!this.runtime.writer) return;
    const { uid, generation } = this.parent.metadata;
    const live = await this.runtime.reader.get(this.marker.parent, { metadataOnly: true });
    if (live?.metadata.uid !== uid || isDeleting(live) || live.metadata.generation !== generation) {
      throw new StaleError("the object changed during the pass");
    }
    this.#confirmed();
  }

  /** The parent's own namespace by default. */
  async isTerminating(namespace = this.observed.metadata.namespace, { trustHint = true } = {}): Promise<boolean> {
    if (!namespace) return false;
    const own = namespace === this.observed.metadata.namespace;
    if (own && trustHint && this.hints.namespaceActive) return false;
    const ref = { apiVersion: "v1", kind: kinds.Namespace.kind, name: namespace };
    if (!own) this.observer.wakeOn(ref);
    const found = await this.observer.find(ref, { metadataOnly: true }).catch((error: unknown) => {
      // With rights in one namespace only, the namespace controller's own deletes are all there is to go by.
      if (!hasStatus(error, 403)) throw error;
    });
    return Boolean(found && isDeleting(found));
  }

  #confirmed(): void {
    this.#confirmedAt = this.observer.requests;
    this.journal.created.length = 0;
  }
}

function versionKey({ metadata }: KubeObject): string {
  return `${metadata.uid}:${metadata.resourceVersion}`;
}

function rethrowStale(error: unknown): never {
  if (hasStatus(error, 409) || (hasStatus(error, 404) && error.details.kind !== "namespaces")) {
    throw new StaleError(error.message, { cause: error });
  }
  throw error;
}
