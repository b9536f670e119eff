// The only way from a plan to the effects.
import { echoOf, type WriteRecord } from "../events/protocol.ts";
import { digest } from "../json.ts";
import { describeRef, isDeleting, type KubeObject, refTo } from "../kube/objects.ts";
import { patchedFields } from "./diff/meaning.ts";
import type { Invocation } from "./invocation.ts";
import { StaleError } from "./problem.ts";
import type { Reads } from "./reads.ts";
import type { Permission } from "./rights.ts";
import type { EventStep, Step, Write } from "./steps.ts";

const REQUESTS_AT_ONCE = 8;

/**
 * Takes the steps of one attempt, and lists them for the reply.
 *
 * A deletion of the parent may begin at any moment, and a child that is missing or changed may be its work. So after
 * any read, the actor confirms that the parent is still alive before it writes to another object. A create has no
 * precondition on the parent, so it stays unconfirmed until the parent has been seen alive after it.
 */
export class Actor {
  readonly #invocation: Invocation;
  readonly #reads: Reads;
  readonly #parent?: KubeObject;
  /** From an object's uid and version to what a write made of it. */
  readonly #successors = new Map<string, KubeObject>();
  readonly #gone = new Set<string>();
  #readsAtConfirmation = 0;

  /** There is no `parent` to confirm when the steps clear up after one that is gone. */
  constructor(invocation: Invocation, reads: Reads, parent?: KubeObject) {
    this.#invocation = invocation;
    this.#reads = reads;
    this.#parent = parent;
  }

  latest(object: KubeObject): KubeObject {
    const next = this.#successors.get(versionKey(object));
    if (!next) return object;
    return versionKey(next) === versionKey(object) ? next : this.latest(next);
  }

  sawGo(object: KubeObject): boolean {
    return this.#gone.has(object.metadata.uid);
  }

  /** Takes steps in order, up to the first failure. A plan's second write to an object follows on from its first. */
  async run(steps: Step[]): Promise<void> {
    const written = new Set<string>();
    for (const step of steps) {
      if (step.verb === "event") await this.#recordEvent(step);
      else if (step.verb === "create") await this.write(step);
      else {
        const { object } = step;
        await this.write(written.has(object.metadata.uid) ? { ...step, object: this.latest(object) } : step);
        written.add(object.metadata.uid);
      }
    }
  }

  /** Tries every write whatever becomes of the others. A refusal is thrown in preference to a conflict. */
  async runTogether(writes: Write[]): Promise<void> {
    const errors: unknown[] = [];
    await inBatches(writes, (write) => this.write(write).catch((error: unknown) => errors.push(error)));
    if (errors.length > 0) throw errors.find((error) => !(error instanceof StaleError)) ?? errors[0];
  }

  /** Gives the object as it is afterwards, or undefined if it is gone. */
  async write(write: Write): Promise<KubeObject | undefined> {
    const { effects, deadline, secrets, writes } = this.#invocation;
    const toParent = write.verb !== "create" && write.object.metadata.uid === this.#parent?.metadata.uid;
    if (!toParent && this.#reads.count !== this.#readsAtConfirmation) await this.#confirmParent();
    if (write.verb !== "delete") {
      secrets.note("manifest" in write ? write.manifest : { ...write.object, ...write.patch });
    }
    const after = await deadline
      .run(() => effects.write(write))
      .catch((error: unknown) => {
        // The API server quotes what it refuses.
        throw secrets.censor(error);
      });
    const ownSpec = toParent && write.verb === "patch" && "spec" in write.patch;
    writes.push({ ...this.#describe(write, after), ...(ownSpec && effects.real && { ownSpec }) });

    if (write.verb !== "create") {
      // A write without a version may land on top of an edit or a deletion, from which this attempt must not go on.
      const overtaken = write.anyVersion && after?.metadata.generation !== write.object.metadata.generation;
      if (!after) this.#gone.add(write.object.metadata.uid);
      else if (!overtaken) this.#successors.set(versionKey(write.object), after);
      // The write's precondition held, which shows as much as a read would.
      if (toParent && !write.anyVersion && !isDeleting(write.object)) this.#noteConfirmed();
    } else if (after) {
      this.#reads.remember(after);
      this.#invocation.unconfirmed.push(after);
    }
    return after;
  }

  /** Runs the function's own work outside the cluster. A dry run lists the description and gives undefined. */
  call<T>(description: string, work: () => T | Promise<T>): Promise<T | undefined> {
    this.#invocation.writes.push({ verb: "call", target: description });
    return this.#invocation.effects.call(work);
  }

  /** Whether unmoor has each permission. A dry run cannot tell. */
  reviewAccess(permissions: Permission[]): Promise<(boolean | undefined)[]> {
    const { effects, deadline } = this.#invocation;
    return inBatches(permissions, (permission) => deadline.run(() => effects.isAllowed(permission)));
  }

  /** Throws StaleError if the parent's deletion began while children were made. The next attempt then undoes them. */
  async confirmCreates(): Promise<void> {
    if (this.#invocation.unconfirmed.length > 0) await this.#confirmParent();
  }

  /** Makes sure that a parent which this attempt takes for alive still is, and that its spec is the same. */
  async #confirmParent(): Promise<void> {
    const parent = this.#parent && this.latest(this.#parent);
    if (!parent || isDeleting(parent) || !this.#invocation.effects.real) return;
    const { uid, generation } = parent.metadata;
    const live = await this.#reads.cluster.get(refTo(parent), { metadataOnly: true });
    if (live?.metadata.uid !== uid || isDeleting(live) || live.metadata.generation !== generation) {
      throw new StaleError("the object changed during the pass");
    }
    this.#noteConfirmed();
  }

  #noteConfirmed(): void {
    this.#readsAtConfirmation = this.#reads.count;
    this.#invocation.unconfirmed = [];
  }

  async #recordEvent(event: EventStep): Promise<void> {
    const { effects, deadline, log } = this.#invocation;
    const { about, reason, message } = event;
    if (event.warning) log.warn("object needs attention", { object: describeRef(about), reason, detail: message });
    // A terminating namespace refuses Events, for one.
    await deadline
      .run(() => effects.recordEvent(event))
      .catch((error: unknown) => log.debug("could not record an Event", { reason, error }));
  }

  /** It names fields and never holds their values. The watcher knows its own writes by `echo`, and loops by `digest`. */
  #describe(write: Write, after: KubeObject | undefined): WriteRecord {
    const subject = write.verb === "create" ? write.manifest : write.object;
    const ref = refTo(subject);
    const content = "patch" in write ? write.patch : write.verb === "update" ? write.manifest : undefined;
    const fields = "fields" in write ? write.fields : content && patchedFields(content);
    const record = { verb: write.verb, target: describeRef(ref), why: write.why, ...(fields && { fields }) };
    const { effects, secrets } = this.#invocation;
    if (!effects.real) return record;
    const echo = echoOf(after?.metadata.uid ?? ref.uid ?? "", after?.metadata.resourceVersion ?? "gone");
    const sum = content && (secrets.privateDigest(subject.kind, content) ?? digest(content, 4));
    return { ...record, ...(sum && { digest: sum }), ...(!write.wakes && { echo }) };
  }
}

function versionKey({ metadata }: KubeObject): string {
  return `${metadata.uid}:${metadata.resourceVersion}`;
}

async function inBatches<Item, Result>(items: Item[], send: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (let start = 0; start < items.length; start += REQUESTS_AT_ONCE) {
    results.push(...(await Promise.all(items.slice(start, start + REQUESTS_AT_ONCE).map(send))));
  }
  return results;
}
