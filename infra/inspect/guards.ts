import { type KubeObject, kindOf } from "../../shared/kube/objects.ts";
import {
  HOLD_LABEL,
  holdFinalizer,
  type Mark,
  type Marker,
  markKey,
  markOf,
  marksOn,
  parseMarkKey,
  shortMarksOn,
} from "../../shared/stored/index.ts";
import { grouped, isKind } from "./objects.ts";
import type { Snapshot } from "./snapshot.ts";

/** What one parent has put on another object to hold it, to keep it as a needed input, or both. */
export interface PlacedGuard {
  object: KubeObject;
  /** Where the mark is short or was erased, there is only its key: the parent has a uid and no name. */
  marker: Marker;
  hold: boolean;
  needed: boolean;
  finalizers: string[];
}

/** A hold label with another kind's plural has merely been copied here, and holds nothing. */
export function hasHoldLabel(snapshot: Snapshot, object: KubeObject): boolean {
  const label = object.metadata.labels?.[HOLD_LABEL];
  return label !== undefined && label === snapshot.resource(kindOf(object))?.plural;
}

/** False for a mark that has been copied to another namespace. infra/deploy/hold-rules.ts has the same rule. */
export function isInPlace({ parent, child, witness }: Mark, { metadata: { namespace } }: KubeObject): boolean {
  if (!namespace || (child && !(witness && parent.namespace))) return true;
  return (isKind(parent, "Namespace") ? parent.name : (parent.namespace ?? namespace)) === namespace;
}

export function namelessMarker({ function: name, uid }: { function: string; uid: string }): Marker {
  return { function: name, parent: { apiVersion: "", kind: "", name: "", uid } };
}

export function guardsOn(snapshot: Snapshot, object: KubeObject): PlacedGuard[] {
  const { labels = {} } = object.metadata;
  const present = new Set(object.metadata.finalizers);
  const keys = new Set([...Object.keys(labels), ...shortMarksOn(object.metadata).map(({ key }) => key)]);
  return [...keys].flatMap((key) => {
    const parts = parseMarkKey(key);
    if (!parts) return [];
    const nameless = namelessMarker(parts);
    const mark = markOf(object.metadata, nameless);
    const heldByLabel = mark ? Boolean(mark.held) : key in labels && hasHoldLabel(snapshot, object);
    const hold = heldByLabel || present.has(holdFinalizer(nameless));
    const needed = present.has(key);
    const finalizers = [key, holdFinalizer(nameless)].filter((name) => present.has(name));
    const marker = mark ? { function: mark.function, parent: mark.parent } : nameless;
    return hold || needed ? [{ object, marker, hold, needed, finalizers }] : [];
  });
}

/** Those that a parent has on the objects that have been listed. */
export function guardsOf(snapshot: Snapshot, uid: string): PlacedGuard[] {
  // Each of an input's thousands of parents may ask.
  const byParent = (object: KubeObject): Map<string, PlacedGuard[]> =>
    snapshot.remember(`guards ${object.metadata.uid}`, () =>
      grouped(guardsOn(snapshot, object).map((guard) => [guard.marker.parent.uid, guard])),
    );
  return snapshot.relativesOf(uid).flatMap((object) => byParent(object).get(uid) ?? []);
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
