import { type KubeObject, kindOf } from "../../shared/kube/objects.ts";
import { HOLD_LABEL, type Marker, markKey, markOf, marksOn, parseMarkKey } from "../../shared/stored/index.ts";
import type { Snapshot } from "./snapshot.ts";

/** The hold, the finalizer or both that one parent has put on another object. */
export interface PlacedGuard {
  object: KubeObject;
  /** Where the mark was erased, only its key is left: the parent has a uid and no name. */
  marker: Marker;
  hold: boolean;
  finalizer?: string;
}

/** A hold label with another kind's plural has merely been copied here, and holds nothing. */
export function isHeld(snapshot: Snapshot, object: KubeObject): boolean {
  const label = object.metadata.labels?.[HOLD_LABEL];
  return label !== undefined && label === snapshot.resource(kindOf(object))?.plural;
}

export function guardsOn(snapshot: Snapshot, object: KubeObject): PlacedGuard[] {
  const { labels = {}, finalizers = [] } = object.metadata;
  return [...new Set([...Object.keys(labels), ...finalizers])].flatMap((key) => {
    const parts = parseMarkKey(key);
    if (!parts) return [];
    const nameless = { function: parts.function, parent: { apiVersion: "", kind: "", name: "", uid: parts.uid } };
    const mark = markOf(object.metadata, nameless);
    const hold = mark ? Boolean(mark.held) : isHeld(snapshot, object) && key in labels;
    const finalizer = finalizers.includes(key) ? key : undefined;
    const marker = mark ? { function: mark.function, parent: mark.parent } : nameless;
    return hold || finalizer ? [{ object, marker, hold, finalizer }] : [];
  });
}

/** Those that a parent has on the objects that have been listed. */
export function guardsOf(snapshot: Snapshot, uid: string): PlacedGuard[] {
  const guards = snapshot.relativesOf(uid).flatMap((object) => guardsOn(snapshot, object));
  return guards.filter(({ marker }) => marker.parent.uid === uid);
}

/** The functions that have marked one of these objects for a parent. */
export function markingFunctions(objects: KubeObject[], uid: string): string[] {
  const marks = objects.flatMap(({ metadata }) => marksOn(metadata)).filter(({ parent }) => parent.uid === uid);
  return [...new Set(marks.map((mark) => mark.function))];
}

/** It compares keys, because a long name is shortened there. */
export function isOfFunction(marker: Marker, name: string): boolean {
  return markKey(marker) === markKey({ ...marker, function: name });
}
