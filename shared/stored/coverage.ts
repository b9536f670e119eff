// Which objects concern a function that looks after only some of its kind.
import type { ObjectMeta } from "../kube/objects.ts";
import { type LabelSelector, matchesSelector } from "../kube/selector.ts";
import { recordKeys } from "./keys.ts";
import { isAnyWitness } from "./witness.ts";

/** Whether an object has a finalizer or record of a function's, which must come off before the function forgets it. */
export function carries({ finalizers, annotations }: ObjectMeta, fn: { name: string; finalizer: string }): boolean {
  if (finalizers?.includes(fn.finalizer)) return true;
  return annotations !== undefined && recordKeys(fn.name).some((key) => key in annotations);
}

/** A witness is never selected, or each would get a witness of its own without end. */
export function isSelected(metadata: ObjectMeta, selector: LabelSelector | undefined): boolean {
  return selector !== undefined && matchesSelector(selector, metadata.labels) && !isAnyWitness(metadata);
}
