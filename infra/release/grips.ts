import type { KubeObject } from "../../shared/kube/objects.ts";
import { HOLD_LABEL, type Marker, markKey, markOf } from "../../shared/stored/index.ts";

/** The hold, the finalizer or both that one parent has on another object. */
export interface Grip {
  object: KubeObject;
  /** Where the mark was erased, only its key is left: the parent has a uid and no name. */
  marker: Marker;
  hold: boolean;
  finalizer?: string;
}

const MARK_KEY = /^unmoor\.dev\/([a-z0-9-]+)\.([0-9a-f-]{36})$/;

export function isMarkKey(key: string): boolean {
  return MARK_KEY.test(key);
}

/** A hold label with another kind's plural has merely spread here, and holds nothing. */
export function gripsOn(object: KubeObject, plural: string | undefined): Grip[] {
  const { labels = {}, finalizers = [] } = object.metadata;
  const isHeld = plural !== undefined && labels[HOLD_LABEL] === plural;
  return [...new Set([...Object.keys(labels), ...finalizers])].flatMap((key) => {
    const [, name, uid] = MARK_KEY.exec(key) ?? [];
    if (!name || !uid) return [];
    const nameless = { function: name, parent: { apiVersion: "", kind: "", name: "", uid } };
    const mark = markOf(object.metadata, nameless);
    const hold = mark ? Boolean(mark.held) : isHeld && key in labels;
    const finalizer = finalizers.includes(key) ? key : undefined;
    const marker = mark ? { function: mark.function, parent: mark.parent } : nameless;
    return hold || finalizer ? [{ object, marker, hold, finalizer }] : [];
  });
}

/** By key, because a long name is shortened there. */
export function isOfFunction(marker: Marker, name: string): boolean {
  return markKey(marker) === markKey({ ...marker, function: name });
}
