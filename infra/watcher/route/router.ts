import { isAmong } from "../../../shared/definition/kinds.ts";
import { echoOf } from "../../../shared/events/protocol.ts";
import { type KindRef, kindKey, type ObjectMeta } from "../../../shared/kube/objects.ts";
import { type Mark, marksOn } from "../../../shared/stored/index.ts";
import type { Cause } from "../queue/scheduler.ts";
import type { KindObserver } from "../watch/reflector.ts";
import { causeOf, declaredKinds, isTracked, type Parent, snapshotOf, type WatchedFunction } from "./parent.ts";
import { count, isMarkOf, namesOnly, type Tie, tiesOf } from "./references.ts";
import { covers, coversName, type Scope } from "./scope.ts";
import { type Change, WakeIndex } from "./wake-index.ts";

export interface RouterListener {
  /** An existing parent should be looked at. `echo` names the watch event, if one is the reason. */
  wake(parent: Parent, cause: Cause, echo?: string): void;
  /** The parent does not exist, as far as is known, and marks name it. */
  missing(parent: Parent): void;
  /** Whatever was planned for the parent is void. */
  gone(parent: Parent): void;
  /** Every change, for the passes in flight. A kind alone means that any of its objects may have changed. */
  seen(change: Change | string): void;
  /** An object of a derived function has come or gone, or changed in a way that its source reports. */
  counted(fn: WatchedFunction): void;
  /** An object of this kind has the mark of a function that is not watched for the mark's parent. */
  unclaimed(mark: Mark, kind: KindRef): void;
}

interface KindState {
  key: string;
  ref: KindRef;
  reconciledBy: WatchedFunction[];
  declaredBy: WatchedFunction[];
  /** Only the objects that are tied to a parent, by uid. */
  tied: Map<string, { resourceVersion: string; namespace?: string; ties: Tie[] }>;
  /** Its objects have been listed, or it is known to have none. */
  known: boolean;
}

export const NAMESPACE: KindRef = { group: "", version: "v1", kind: "Namespace" };

/** Remembers parents and what is tied to them, and turns each change into the parents that it concerns. */
export class Router {
  readonly wakes = new WakeIndex<Parent>();
  readonly #listener: RouterListener;
  readonly #parents: Map<WatchedFunction, Map<string, Parent>>;
  readonly #inNamespace = new Map<string, Set<Parent>>();
  readonly #kinds = new Map<string, KindState>();
  readonly #terminating = new Set<string>();
  /** `KIND NAMESPACE`, where a kind is listed by namespace and that list is still to come. */
  readonly #unlisted = new Set<string>();
  readonly #scope: Scope;

  constructor(functions: readonly WatchedFunction[], listener: RouterListener, scope: Scope = {}) {
    this.#scope = scope;
    this.#listener = listener;
    this.#parents = new Map(functions.map((fn) => [fn, new Map()]));
  }

  /** Takes on a function, or notes a change to it. Its kinds then have to be listed again. */
  add(fn: WatchedFunction): void {
    this.#parents.set(fn, this.#of(fn));
    for (const kind of this.#kinds.values()) {
      Object.assign(kind, this.#rolesFor(kind.ref));
      if (kind.declaredBy.includes(fn)) for (const entry of kind.tied.values()) entry.resourceVersion = "";
    }
    for (const parent of this.#of(fn).values()) this.#wake(parent, "spec");
  }

  /** Drops a function, unless it still has objects or something is tied to one. */
  removeIfIdle(fn: WatchedFunction): boolean {
    if (this.#of(fn).size > 0) return false;
    this.#parents.delete(fn);
    for (const kind of this.#kinds.values()) Object.assign(kind, this.#rolesFor(kind.ref));
    return true;
  }

  isTerminating(namespace: string): boolean {
    return this.#terminating.has(namespace);
  }

  /** Whether a parent that has not been seen is known to be gone, and is this watcher's to release. */
  mayRelease({ fn, namespace, name }: Parent): boolean {
    const { key, known } = this.#kind(fn.resource);
    if (!known || this.#unlisted.has(`${key} ${namespace}`) || !coversName(this.#scope, namespace, name)) return false;
    // The event would also run a pass on whatever has the name now.
    const isHeir = (other: Parent): boolean => other.name === name && other.namespace === namespace && !!other.live;
    return !this.#scope.selector || ![...this.#of(fn).values()].some((other) => other.foreign && isHeir(other));
  }

  /** With a namespace, the observer's lists speak for that one alone. */
  observe(ref: KindRef, namespace?: string): KindObserver {
    const kind = this.#kind(ref);
    const place = `${kind.key} ${namespace}`;
    if (namespace) this.#unlisted.add(place);
    return {
      changed: (metadata, gone) => this.#changed(kind, metadata, gone),
      listing: () => {
        const present = new Set<string>();
        const namespaces = new Set<string>();
        // An edit or a deletion that was missed is still news; all else that a list turns up can wait.
        const note = (parent: Parent, cause: Cause): void =>
          this.#wake(parent, kind.known && !this.#unlisted.has(place) && cause === "spec" ? cause : "background");
        return {
          add: (metadata) => {
            if (this.#record(kind, metadata, note)) present.add(metadata.uid);
            if (kind.key === NAMESPACE.kind) namespaces.add(metadata.name);
          },
          complete: () => {
            if (kind.key === NAMESPACE.kind) {
              for (const name of this.#terminating) if (!namespaces.has(name)) this.#terminating.delete(name);
            }
            this.#unlisted.delete(place);
            this.#sweep(kind, present, namespace);
          },
        };
      },
    };
  }

  /** The kind has become served or unserved. */
  served(ref: KindRef, served: boolean, cause: Cause): void {
    const kind = this.#kind(ref);
    if (!served) this.#sweep(kind, new Set());
    this.#listener.seen(kind.key);
    for (const parent of this.wakes.naming(kind.key)) this.#wake(parent, cause);
    for (const fn of new Set([...kind.declaredBy, ...kind.reconciledBy])) {
      for (const parent of this.#of(fn).values()) this.#wake(parent, cause);
    }
  }

  #kind(ref: KindRef): KindState {
    const key = kindKey(ref);
    const kind = this.#kinds.get(key) ?? { key, ref, ...this.#rolesFor(ref), tied: new Map(), known: false };
    this.#kinds.set(key, kind);
    return kind;
  }

  #rolesFor(ref: KindRef): Pick<KindState, "reconciledBy" | "declaredBy"> {
    const functions = [...this.#parents.keys()];
    return {
      reconciledBy: functions.filter((fn) => kindKey(fn.resource) === kindKey(ref)),
      declaredBy: functions.filter((fn) => isAmong(declaredKinds(fn), ref)),
    };
  }

  #of(fn: WatchedFunction): Map<string, Parent> {
    return this.#parents.get(fn) ?? new Map();
  }

  #wake(parent: Parent, cause: Cause, echo?: string): void {
    if (parent.live) this.#listener.wake(parent, cause, echo);
  }

  #changed(kind: KindState, metadata: ObjectMeta, gone: boolean): void {
    const { uid, namespace, name, labels, resourceVersion } = metadata;
    const change = { kind: kind.key, namespace, name, labels, echo: echoOf(uid, gone ? "gone" : resourceVersion) };
    // One wake for each parent, because an echo is good for one.
    const woken = new Map<Parent, Cause>();
    const note = (parent: Parent, cause: Cause): void => {
      if (!woken.has(parent)) woken.set(parent, cause);
    };
    if (gone) {
      for (const fn of kind.reconciledBy) this.#bury(this.#of(fn).get(uid));
      // The last state may name a parent that the one before did not.
      if (!namesOnly(metadata, kind.tied.get(uid)?.ties)) this.#tie(kind, metadata, note);
      this.#untie(kind, uid, note);
      if (kind.key === NAMESPACE.kind) this.#terminating.delete(name);
    } else {
      this.#record(kind, metadata, note);
    }
    for (const parent of this.wakes.wokenBy(change)) note(parent, "related");
    this.#listener.seen(change);
    for (const [parent, cause] of woken) this.#wake(parent, cause, change.echo);
  }

  /** Takes in an object's present state, and tells whether anything of it is kept. */
  #record(kind: KindState, metadata: ObjectMeta, note: (parent: Parent, cause: Cause) => void): boolean {
    for (const fn of kind.reconciledBy) {
      if (!isTracked(fn, metadata)) {
        this.#bury(this.#of(fn).get(metadata.uid));
        continue;
      }
      const parent = this.#parent(fn, metadata);
      const before = parent.live;
      if (before?.resourceVersion === metadata.resourceVersion) continue;
      parent.live = snapshotOf(fn, metadata);
      if (!before) this.#settle(parent, metadata);
      if (before?.standing !== parent.live.standing) this.#listener.counted(fn);
      this.#place(parent, metadata);
      note(parent, causeOf(before, parent.live));
    }
    if (kind.key === NAMESPACE.kind) this.#namespace(metadata);
    this.#tie(kind, metadata, note);
    return kind.reconciledBy.some((fn) => this.#of(fn).get(metadata.uid)?.live) || kind.tied.has(metadata.uid);
  }

  #parent(fn: WatchedFunction, { uid, namespace, name }: Pick<Parent, "uid" | "namespace" | "name">): Parent {
    let parent = this.#of(fn).get(uid);
    if (!parent) {
      const counts = { tied: 0, marked: 0, holding: 0, unreported: 0 };
      parent = { fn, uid, namespace, name, live: undefined, ...counts, leftInOrder: false, released: false };
      this.#of(fn).set(uid, parent);
    }
    return parent;
  }

  /** A mark that came first may have given any name with this uid. */
  #settle(parent: Parent, { namespace, name }: ObjectMeta): void {
    Object.assign(parent, { namespace, name, leftInOrder: false });
    if (namespace)
      this.#inNamespace.set(namespace, (this.#inNamespace.get(namespace) ?? new Set<Parent>()).add(parent));
  }

  #place(parent: Parent, metadata: ObjectMeta): void {
    const { deletionTimestamp } = metadata;
    if (deletionTimestamp) parent.deletingSince ??= Math.min(Date.parse(deletionTimestamp), Date.now());
    const wasForeign = parent.foreign;
    parent.foreign = !covers(this.#scope, parent.fn, metadata);
    if (!parent.foreign || wasForeign) return;
    this.wakes.set(parent, []);
    this.#listener.gone(parent);
  }

  #bury(parent: Parent | undefined): void {
    if (!parent?.live) return;
    parent.leftInOrder ||= !parent.live.hasFinalizer;
    parent.live = undefined;
    parent.released = false;
    if (parent.fn.derived) this.#listener.counted(parent.fn);
    this.wakes.set(parent, []);
    const neighbours = this.#inNamespace.get(parent.namespace ?? "");
    if (neighbours?.delete(parent) && neighbours.size === 0) this.#inNamespace.delete(parent.namespace ?? "");
    this.#listener.gone(parent);
    if (parent.tied === 0) this.#of(parent.fn).delete(parent.uid);
    else if (parent.marked > 0) this.#listener.missing(parent);
  }

  #namespace({ name, deletionTimestamp }: ObjectMeta): void {
    if (!deletionTimestamp) {
      this.#terminating.delete(name);
    } else if (!this.#terminating.has(name)) {
      this.#terminating.add(name);
      for (const parent of this.#inNamespace.get(name) ?? []) this.#wake(parent, "spec");
    }
  }

  #tie(kind: KindState, metadata: ObjectMeta, note: (parent: Parent, cause: Cause) => void): void {
    const before = kind.tied.get(metadata.uid);
    if (kind.declaredBy.length === 0 || before?.resourceVersion === metadata.resourceVersion) return;
    const marks = marksOn(metadata);
    for (const mark of marks) {
      if (!kind.declaredBy.some((fn) => isMarkOf(fn, mark))) this.#listener.unclaimed(mark, kind.ref);
    }
    const ties = kind.declaredBy.flatMap((fn) => tiesOf(fn, metadata, marks, (ref) => this.#parent(fn, ref)));
    for (const tie of ties) count(tie, 1);
    this.#untie(kind, metadata.uid, note);
    const { resourceVersion, namespace } = metadata;
    // A copy, because `flatMap` leaves room for 16 more.
    if (ties.length > 0) kind.tied.set(metadata.uid, { resourceVersion, namespace, ties: ties.slice() });
    for (const { parent, marked, holding } of ties) {
      note(parent, "related");
      // Only a mark that is new, or newly in the way, counts: releasing an old one changes its object too.
      const known = before?.ties.some((tie) => tie.marked && tie.parent === parent && (tie.holding || !holding));
      if (parent.live || !marked || known) continue;
      parent.released = false;
      this.#listener.missing(parent);
    }
  }

  #untie(kind: KindState, uid: string, note: (parent: Parent, cause: Cause) => void): void {
    for (const tie of kind.tied.get(uid)?.ties ?? []) {
      const { parent } = tie;
      count(tie, -1);
      note(parent, "related");
      if (parent.live || parent.tied > 0) continue;
      this.#of(parent.fn).delete(parent.uid);
      this.#listener.gone(parent);
    }
    kind.tied.delete(uid);
  }

  /** After a complete list: what it lacks is gone, and objects that are not remembered may have changed unseen. */
  #sweep(kind: KindState, present: ReadonlySet<string>, within?: string): void {
    const lacks = (uid: string, namespace?: string): boolean => !present.has(uid) && (!within || within === namespace);
    const note = (parent: Parent): void => this.#wake(parent, "background");
    kind.known = true;
    for (const fn of kind.reconciledBy) {
      for (const parent of this.#of(fn).values()) {
        if (!lacks(parent.uid, parent.namespace)) continue;
        if (parent.live) this.#bury(parent);
        else if (parent.marked > 0) this.#listener.missing(parent);
      }
    }
    for (const [uid, { namespace }] of kind.tied) if (lacks(uid, namespace)) this.#untie(kind, uid, note);
    this.#listener.seen(kind.key);
    for (const parent of this.wakes.naming(kind.key)) note(parent);
  }
}
