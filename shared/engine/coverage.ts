import type { ObjectMeta } from "../kube/objects.ts";
import { type LabelSelector, matchesSelector } from "../kube/selector.ts";
import { marksOn, recordKey } from "./marks.ts";
import { witnessFor } from "./ownership.ts";

/** The keys of all the annotations that a function may keep on its own objects. */
export function recordKeys(functionName: string): string[] {
  return (["inventory", "teardown", "conditions"] as const).map((record) => recordKey(record, functionName));
}

/** Whether an object has anything of a function's that must come off before the function may forget it. */
export function carries({ finalizers, annotations }: ObjectMeta, fn: { name: string; finalizer: string }): boolean {
  if (finalizers?.includes(fn.finalizer)) return true;
  return annotations !== undefined && recordKeys(fn.name).some((key) => key in annotations);
}

export function isAnyWitness(metadata: ObjectMeta): boolean {
  if (!metadata.name.includes("-unmoor-")) return false;
  return marksOn(metadata).some((mark) => mark.child && witnessFor(mark).metadata.name === metadata.name);
}

/** A witness is never selected, or each would get a witness of its own without end. */
export function isSelected(metadata: ObjectMeta, selector: LabelSelector | undefined): boolean {
  return selector !== undefined && matchesSelector(selector, metadata.labels) && !isAnyWitness(metadata);
}
