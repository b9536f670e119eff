import { isAmong, kinds } from "../../../shared/definition/kinds.ts";
import { echoOf, UNKNOWN_NAME } from "../../../shared/events/protocol.ts";
import { type KindRef, kindKey, kindOf, type ObjectMeta, type ObjectRef } from "../../../shared/kube/objects.ts";
import type { Mark } from "../../../shared/stored/index.ts";
import type { WakeCause } from "../queue/index.ts";
import type { KindObserver } from "../watch/index.ts";
import { declaredKinds, type Parent, UNCHECKED, type WatchedFunction } from "./parent.ts";
import { type Collect, ParentStore } from "./parent-store.ts";
import { References } from "./references.ts";
import { isNameInScope, type Scope } from "./scope.ts";
import type { Turnover } from "./sharing.ts";
import { Shutdowns } from "./shutdowns.ts";
import { type Change, mattersToReader, type WakeIndex } from "./wake-index.ts";

/** Receives what the router concludes. */
export interface RouterListener {
  /** A parent that exists needs a pass. A watch event that is the reason comes as `change`. */
  wake(parent: Parent, cause: WakeCause, change?: Change): void;
  /** A parent does not exist, as far as is known, but there are objects with its mark. */
  missing(parent: Parent): void;
  /** A parent is gone or has left this watcher's scope, so whatever was planned for it must be dropped. */
  dropped(parent: Parent): void;
  /** Called for every change. A kind's key in its place means that any object of that kind may have changed. */
  changed(change: Change | string): void;
  /** An object of a derived function has come or gone, or changed in a way that the function's source reports. */
  coverageChanged(fn: WatchedFunction): void;
  /** An object of this kind has a mark that belongs to none of the functions that declare the kind. */
  unknownMark(mark: Mark, kind: KindRef): void;
}

interface RoutedKind {
  key: string;
  ref: KindRef;
  /** The functions whose parents are of this kind. */
  reconciledBy: WatchedFunction[];
  /** The functions that own, manage or read this kind. */
  declaredBy: WatchedFunction[];
  references: References;
  shutdowns: Shutdowns;
  /** A list of it has been completed, or it is known not to be served. */
  listed: boolean;
  /** Where it is watched in single namespaces, those whose first list is not complete yet. */
  unlisted: Set<string | undefined>;
}

const NAMESPACE = kindKey(kinds.Namespace);

/** Takes in what the watches see, and tells its listener which parents that concerns. */
export class Router {
  readonly #listener: RouterListener;
  readonly #scope: Scope;
  readonly #parents: ParentStore;
  readonly #kinds = new Map<string, RoutedKind>();
  /** The uid of each namespace that is being deleted, by its name. */
  readonly #terminating = new Map<string, string>();

  constructor(functions: readonly WatchedFunction[], listener: RouterListener, scope: Scope = {}) {
    this.#listener = listener;
    this.#scope = scope;
    this.#parents = new ParentStore(listener, scope);
    for (const fn of functions) this.#parents.addFunction(fn);
  }

  get wakes(): WakeIndex<Parent> {
    return this.#parents.wakes;
  }

  /** Adds a function, or notes that it has changed. The caller must then have its kinds listed again. */
  add(fn: WatchedFunction, cause: WakeCause = "spec"): void {
    this.#parents.addFunction(fn);
    for (const kind of this.#kinds.values()) {
      Object.assign(kind, this.#functionsFor(kind.ref));
      if (kind.declaredBy.includes(fn)) kind.references.invalidate();
    }
    this.#wakeAll(this.#parents.of(fn), cause);
  }

  /** Removes a function, unless it still has a parent that exists or that something refers to. */
  removeIfIdle(fn: WatchedFunction): boolean {
    if (!this.#parents.removeFunction(fn)) return false;
    for (const kind of this.#kinds.values()) Object.assign(kind, this.#functionsFor(kind.ref));
    return true;
  }

  parentsOf(fn: WatchedFunction): Iterable<Parent> {
    return this.#parents.of(fn);
  }

  /** The object of this name, once for each function that looks after it. */
  find(ref: ObjectRef): Parent[] {
    const functions = this.#kinds.get(kindKey(kindOf(ref)))?.reconciledBy ?? [];
    const isIt = ({ live, name, namespace = ref.namespace }: Parent): boolean =>
      !!live && name === ref.name && namespace === ref.namespace;
    return functions.flatMap((fn) => [...this.#parents.of(fn)].filter(isIt));
  }

  isTerminating(namespace: string): boolean {
    return this.#terminating.has(namespace);
  }

  /** Whether a parent that has not been seen is known to be gone, and is this watcher's to release. */
  mayRelease({ fn, namespace, name, uid }: Parent): boolean {
    const isAbsentFrom = (each: WatchedFunction): boolean => {
      const { listed, unlisted } = this.#kind(each.resource);
      return listed && !unlisted.has(namespace) && !this.#parents.get(each, uid)?.live;
    };
    // A parent that is known only by its uid may be of any kind that its function is watched on.
    const candidates = name === UNKNOWN_NAME ? [fn, ...this.#parents.onOtherKinds(fn)] : [fn];
    if (!candidates.every(isAbsentFrom) || !isNameInScope(this.#scope, namespace, name)) return false;
    // The event would also run a pass on the object that has the name now, which must not be another watcher's.
    const isSuccessor = (other: Parent): boolean =>
      other.name === name && other.namespace === namespace && !!other.live;
    return !this.#scope.selector || ![...this.#parents.of(fn)].some((other) => other.outOfScope && isSuccessor(other));
  }

  /** Makes the observer for one watch. With a namespace, its lists say nothing about the objects in other namespaces. */
  observe(ref: KindRef, namespace?: string): KindObserver {
    const kind = this.#kind(ref);
    if (namespace) kind.unlisted.add(namespace);
    return {
      changed: (metadata, gone) => this.#changed(kind, metadata, gone),
      listing: () => this.#listing(kind, namespace),
    };
  }

  /** The kind has become served or unserved. */
  served(ref: KindRef, served: boolean, cause: WakeCause): void {
    const kind = this.#kind(ref);
    if (!served) this.#removeUnlisted(kind, () => true);
    this.#kindChanged(kind, cause);
    for (const fn of new Set([...kind.declaredBy, ...kind.reconciledBy])) this.#wakeAll(this.#parents.of(fn), cause);
  }

  #changed(kind: RoutedKind, metadata: ObjectMeta, gone: boolean): void {
    const { uid, namespace, name, labels, resourceVersion } = metadata;
    const echo = echoOf(uid, gone ? "gone" : resourceVersion);
    // Each parent is woken only once, because the echo of its own write cancels only one wake.
    const woken = new Map<Parent, WakeCause>();
    const collect: Collect = (parent, cause) => {
      if ((woken.get(parent) ?? "distant") === "distant") woken.set(parent, cause);
    };
    const isStatusOnly = kind.shutdowns.update(metadata, gone);
    const change: Change = { kind: kind.key, namespace, name, uid, labels, echo, isStatusOnly };
    if (gone) this.#remove(kind, metadata, collect);
    else change.turnover = this.#update(kind, metadata, collect, true);
    for (const parent of this.wakes.wokenBy(change)) {
      if (mattersToReader(change, parent.live?.deleting)) collect(parent, "related");
    }
    this.#listener.changed(change);
    for (const [parent, cause] of woken) this.#wake(parent, cause, change);
  }

  #listing(kind: RoutedKind, within: string | undefined): ReturnType<KindObserver["listing"]> {
    const present = new Set<string>();
    return {
      add: (metadata) => {
        const isRelist = kind.listed && !kind.unlisted.has(within);
        // An object that is new, edited or being deleted is urgent. Everything else that a list finds can wait.
        this.#update(kind, metadata, (parent, cause) => {
          const isBehind = (isRelist || metadata.managedFields) && parent.settledAt !== UNCHECKED;
          this.#wake(parent, cause === "spec" && isBehind ? cause : "background");
        });
        present.add(metadata.uid);
      },
      complete: () => {
        kind.unlisted.delete(within);
        this.#removeUnlisted(kind, (uid, namespace) => !present.has(uid) && (!within || within === namespace));
      },
    };
  }

  #update(kind: RoutedKind, metadata: ObjectMeta, collect: Collect, isNext = false): Turnover | undefined {
    for (const fn of kind.reconciledBy) this.#parents.update(fn, metadata, collect);
    if (kind.key === NAMESPACE) this.#updateNamespace(metadata);
    return kind.references.update(metadata, kind.declaredBy, collect, isNext);
  }

  #remove(kind: RoutedKind, metadata: ObjectMeta, collect: Collect): void {
    for (const fn of kind.reconciledBy) this.#parents.markGone(this.#parents.get(fn, metadata.uid));
    // The object's last state may refer to a parent that the state before did not.
    kind.references.update(metadata, kind.declaredBy, collect);
    kind.references.remove(metadata.uid, collect);
    if (kind.key === NAMESPACE) this.#terminating.delete(metadata.name);
  }

  #updateNamespace({ name, uid, deletionTimestamp }: ObjectMeta): void {
    if (!deletionTimestamp) {
      this.#terminating.delete(name);
    } else if (this.#terminating.get(name) !== uid) {
      this.#terminating.set(name, uid);
      this.#wakeAll(this.#parents.inNamespace(name), "spec");
    }
  }

  /** Only a complete list, or the end of the kind itself, shows that an object went while there was no watch. */
  #removeUnlisted(kind: RoutedKind, isGone: (uid: string, namespace?: string) => boolean): void {
    kind.listed = true;
    kind.shutdowns.clear();
    if (kind.key === NAMESPACE) {
      for (const [name, uid] of this.#terminating) if (isGone(uid)) this.#terminating.delete(name);
    }
    for (const fn of kind.reconciledBy) {
      for (const parent of this.#parents.of(fn)) {
        if (!parent.live && parent.marked > 0) this.#listener.missing(parent);
        else if (isGone(parent.uid, parent.namespace)) this.#parents.markGone(parent);
      }
    }
    kind.references.removeWhere(isGone, (parent) => this.#wake(parent, "background"));
    // The versions of inputs are not remembered, so any of them may have changed.
    this.#kindChanged(kind, "background");
  }

  #kindChanged({ key }: RoutedKind, cause: WakeCause): void {
    this.#listener.changed(key);
    this.#wakeAll(this.wakes.naming(key), cause);
  }

  #wake(parent: Parent, cause: WakeCause, change?: Change): void {
    if (parent.live) this.#listener.wake(parent, cause, change);
  }

  #wakeAll(parents: Iterable<Parent>, cause: WakeCause): void {
    for (const parent of parents) this.#wake(parent, cause);
  }

  #kind(ref: KindRef): RoutedKind {
    const key = kindKey(ref);
    const kind = this.#kinds.get(key) ?? {
      ...{ key, ref, listed: false, unlisted: new Set(), ...this.#functionsFor(ref) },
      references: new References(ref, this.#parents, this.#listener),
      shutdowns: new Shutdowns(),
    };
    this.#kinds.set(key, kind);
    return kind;
  }

  #functionsFor(ref: KindRef): Pick<RoutedKind, "reconciledBy" | "declaredBy"> {
    const functions = this.#parents.functions();
    return {
      reconciledBy: functions.filter((fn) => kindKey(fn.resource) === kindKey(ref)),
      declaredBy: functions.filter((fn) => isAmong(declaredKinds(fn), ref)),
    };
  }
}
