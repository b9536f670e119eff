import { type KindRef, kindKey, kindOf, type ObjectMeta } from "../../../shared/kube/objects.ts";
import { type Mark, marksOn } from "../../../shared/stored/index.ts";
import type { WatchedFunction } from "./function.ts";
import type { RouterListener } from "./listener.ts";
import type { Parent } from "./parent.ts";
import type { Collect, ParentStore } from "./parent-store.ts";

/** One object's mark or owner reference that names one parent. Each flag is counted in the Parent field of its name. */
interface Reference {
  parent: Parent;
  marked: boolean;
  mustRelease: boolean;
  unreported: boolean;
}

/** Remembers which objects of one kind refer to which parents. Of the kind's other objects it keeps nothing. */
export class References {
  readonly #objects = new Map<string, { resourceVersion: string; namespace?: string; references: Reference[] }>();
  readonly #kind: KindRef;
  readonly #parents: ParentStore;
  readonly #listener: RouterListener;

  constructor(kind: KindRef, parents: ParentStore, listener: RouterListener) {
    this.#kind = kind;
    this.#parents = parents;
    this.#listener = listener;
  }

  has(uid: string): boolean {
    return this.#objects.has(uid);
  }

  /** Takes in an object's present state. It concerns the parents that it refers to now, and those that it did before. */
  update(metadata: ObjectMeta, functions: readonly WatchedFunction[], collect: Collect): void {
    const { uid, resourceVersion, namespace } = metadata;
    const before = this.#objects.get(uid);
    if (functions.length === 0 || before?.resourceVersion === resourceVersion) return;
    const marks = marksOn(metadata);
    for (const mark of marks) {
      if (!functions.some((fn) => isMarkOf(fn, mark))) this.#listener.unknownMark(mark, this.#kind);
    }
    const references = functions.flatMap((fn) => this.#referencesTo(fn, metadata, marks));
    // The new references are counted before the old ones go, so that a parent that is in both is not forgotten in between.
    for (const reference of references) count(reference, 1);
    this.remove(uid, collect);
    // The copy saves memory for every object, because `flatMap` leaves room for 16 more elements.
    if (references.length > 0) this.#objects.set(uid, { resourceVersion, namespace, references: references.slice() });
    for (const { parent, marked, mustRelease } of references) {
      collect(parent, "related");
      // A release changes its objects too, so only a mark that is new, or newly in the way, may ask for another release.
      const known = before?.references.some(
        (old) => old.marked && old.parent === parent && (old.mustRelease || !mustRelease),
      );
      if (parent.live || !marked || known) continue;
      parent.released = false;
      this.#listener.missing(parent);
    }
  }

  remove(uid: string, collect: Collect): void {
    for (const reference of this.#objects.get(uid)?.references ?? []) {
      count(reference, -1);
      collect(reference.parent, "related");
      this.#parents.forgetIfUnused(reference.parent);
    }
    this.#objects.delete(uid);
  }

  removeWhere(isGone: (uid: string, namespace?: string) => boolean, collect: Collect): void {
    for (const [uid, { namespace }] of this.#objects) if (isGone(uid, namespace)) this.remove(uid, collect);
  }

  /** Makes the next list read every object's references again, although its version has not changed. */
  invalidate(): void {
    for (const object of this.#objects.values()) object.resourceVersion = "";
  }

  #referencesTo(fn: WatchedFunction, { namespace, ownerReferences = [] }: ObjectMeta, all: Mark[]): Reference[] {
    const marks = all.filter((mark) => isMarkOf(fn, mark));
    const owners = (fn.traits.makesChildren ? ownerReferences : []).filter(
      (owner) => isKindOf(fn, owner) && !marks.some(({ parent }) => parent.uid === owner.uid),
    );
    return [
      ...marks.map(({ parent, held, needed, child, stray, shared, witness }) => ({
        parent: this.#parents.getOrAdd(fn, parent),
        marked: true,
        // A hold or a finalizer blocks the object's deletion, and a shared or orphaned object outlives the parent.
        mustRelease: Boolean(held || needed || (!stray && (shared || (witness && ownerReferences.length === 0)))),
        unreported: Boolean(child && !stray),
      })),
      ...owners.map(({ uid, name }) => ({
        parent: this.#parents.getOrAdd(fn, { uid, name, namespace }),
        marked: false,
        mustRelease: false,
        unreported: false,
      })),
    ];
  }
}

function isKindOf(fn: WatchedFunction, ref: { apiVersion: string; kind: string }): boolean {
  return kindKey(kindOf(ref)) === kindKey(fn.resource);
}

function isMarkOf(fn: WatchedFunction, mark: Mark): boolean {
  return mark.function === fn.name && isKindOf(fn, mark.parent);
}

function count({ parent, marked, mustRelease, unreported }: Reference, step: 1 | -1): void {
  parent.references += step;
  if (marked) parent.marked += step;
  if (mustRelease) parent.mustRelease += step;
  if (unreported) parent.unreported += step;
}
