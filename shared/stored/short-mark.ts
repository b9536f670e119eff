// A short mark is a guard that consists of its finalizer alone. It is used where a label and an annotation cannot be: on
// RBAC objects, whose other metadata only somebody with all their rights may change, and on an input that very many
// parents need. It names the parent by uid only, so the parent's inventory has to tell the rest.
import type { ObjectMeta } from "../kube/objects.ts";
import { HOLD_PREFIX, holdFinalizer, markKey, parseMarkKey } from "./keys.ts";
import { type Marker, markOf, marksOn } from "./mark.ts";

export interface ShortMark {
  /** What the key of a full mark would be. */
  key: string;
  /** It may be shortened, as in the key. */
  function: string;
  uid: string;
  held: boolean;
  needed: boolean;
}

/** One for each parent that has a guard's finalizer on the object, and no full mark. */
export function shortMarksOn(metadata: ObjectMeta): ShortMark[] {
  const full = new Set(marksOn(metadata).map(markKey));
  const marks = new Map<string, ShortMark>();
  for (const finalizer of metadata.finalizers ?? []) {
    const held = finalizer.startsWith(HOLD_PREFIX);
    const key = held ? finalizer.slice(HOLD_PREFIX.length) : finalizer;
    const parts = full.has(key) ? undefined : parseMarkKey(key);
    if (parts)
      marks.set(key, {
        key,
        ...parts,
        held: false,
        needed: false,
        ...marks.get(key),
        [held ? "held" : "needed"]: true,
      });
  }
  return [...marks.values()];
}

/** Whether the object has a full or a short mark of this parent's. */
export function isGuardedBy(metadata: ObjectMeta, marker: Marker): boolean {
  const ours = [markKey(marker), holdFinalizer(marker)];
  return Boolean(markOf(metadata, marker) ?? metadata.finalizers?.some((name) => ours.includes(name)));
}

/** Whether it is a mark's key, which is also a needed input's finalizer, or the finalizer of a hold. */
export function isGuardKey(name: string): boolean {
  return parseMarkKey(name.startsWith(HOLD_PREFIX) ? name.slice(HOLD_PREFIX.length) : name) !== undefined;
}
