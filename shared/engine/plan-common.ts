// The writes from which other planners build: a patch of the parent's own records, a patch of its mark on another
// object, and the removal of an object. Each gives no write when the object is already as wanted.
import type { JsonObject } from "../json.ts";
import { isDeleting, type KubeObject, type ObjectMeta } from "../kube/objects.ts";
import { HOLD_LABEL, markKey, recordKey } from "../stored/keys.ts";
import { type Mark, type Marker, markOf, marksOn, markText } from "../stored/mark.ts";
import { hasOtherParents } from "../stored/ownership.ts";
import type { PlanContext } from "./context.ts";
import { patchBetween } from "./diff/meaning.ts";
import type { Delete, Write } from "./steps.ts";

/** What is absent here stays as it is, and null removes a record. */
interface ParentRecords {
  finalizer?: boolean;
  inventory?: string | null;
  teardown?: string | null;
  conditions?: string | null;
}

export function planRecords({ fn, parent, hasFinalizer }: PlanContext, wanted: ParentRecords, why: string): Write[] {
  const { finalizer = hasFinalizer } = wanted;
  const annotations = { ...parent.metadata.annotations };
  for (const record of ["inventory", "teardown", "conditions"] as const) {
    const text = wanted[record];
    if (text === null) delete annotations[recordKey(record, fn.name)];
    else if (text !== undefined) annotations[recordKey(record, fn.name)] = text;
  }
  return planMetadata(parent, { annotations, finalizers: withFinalizer(parent, fn.finalizer, finalizer) }, why);
}

/** What an object should carry of one parent's. Without `mark` it carries nothing. */
export interface Marking {
  mark?: Mark;
  stage?: string;
  /** The hold label's value, for a mark that holds. */
  plural?: string;
  /** Whether it has the finalizer of a needed input. */
  needed?: boolean;
  /** Also takes the parent out of its owner references. */
  disown?: boolean;
}

/** Every other parent's marks and holds stay as they are. */
export function planMark(object: KubeObject, marker: Marker, wanted: Marking, why: string): Write[] {
  const key = markKey(marker);
  const { mark } = wanted;
  const { labels = {}, annotations = {}, finalizers = [], ownerReferences = [] } = object.metadata;
  const heldByOthers = marksOn(object.metadata).some((other) => other.held && markKey(other) !== key);
  const keepsHold = mark?.held || heldByOthers || (labels[key] === undefined && !mark);
  const hold = (mark?.held && wanted.plural) || (keepsHold ? labels[HOLD_LABEL] : undefined);
  // No finalizer can be added once deletion has begun.
  const needed = Boolean(wanted.needed) && (finalizers.includes(key) || !isDeleting(object));
  const after = {
    labels: { ...labels, [key]: mark && (wanted.stage ?? labels[key] ?? ""), [HOLD_LABEL]: hold },
    annotations: { ...annotations, [key]: mark && markText(mark) },
    finalizers: withFinalizer(object, key, needed),
    ownerReferences: ownerReferences.filter(({ uid }) => !wanted.disown || uid !== marker.parent.uid),
  };
  return planMetadata(object, after, why);
}

/** Takes off the hold and the finalizer. A child keeps its mark, by which a later parent of that name adopts it. */
export function planUnguard(object: KubeObject, marker: Marker, why: string, stray?: true): Write[] {
  const mark = markOf(object.metadata, marker);
  const kept = mark?.child && { ...mark, held: undefined, stray: stray ?? mark.stray };
  return planMark(object, marker, { mark: kept }, why);
}

/** Deletes a child or member. A shared child is left to its other parents instead. */
export function planRemoval(
  object: KubeObject,
  marker: Marker,
  why: string,
  propagation?: Delete["propagation"],
): Write[] {
  if (hasOtherParents(object, marker)) return planMark(object, marker, { disown: true }, `${why}: shared`);
  return isDeleting(object) ? [] : [{ verb: "delete", object, propagation, why }];
}

function withFinalizer({ metadata: { finalizers = [] } }: KubeObject, name: string, present: boolean): string[] {
  if (!present) return finalizers.filter((other) => other !== name);
  return finalizers.includes(name) ? finalizers : [...finalizers, name];
}

function planMetadata(object: KubeObject, after: { [Field in keyof ObjectMeta]?: unknown }, why: string): Write[] {
  const { labels = {}, annotations = {}, finalizers = [], ownerReferences = [] } = object.metadata;
  const before = { labels, annotations, finalizers, ownerReferences };
  const metadata = patchBetween(before, { ...before, ...after }) as JsonObject | undefined;
  return metadata ? [{ verb: "patch", object, patch: { metadata }, why }] : [];
}
