import type { FunctionDefinition } from "../../../shared/definition/function.ts";
import { digest } from "../../../shared/json.ts";
import type { KindRef, ObjectMeta } from "../../../shared/kube/objects.ts";
import type { LabelSelector } from "../../../shared/kube/selector.ts";
import { carries, isSelected, isUnmoorKey, recordKey } from "../../../shared/stored/index.ts";
import type { Subject } from "../../../shared/telemetry/instrument.ts";
import type { Cause } from "../queue/scheduler.ts";

/** All that the watcher knows of a function. */
export interface WatchedFunction
  extends Pick<FunctionDefinition, "name" | "versions" | "owns" | "manages" | "reads" | "finalizer" | "derive"> {
  resource: Pick<KindRef, "group" | "kind">;
  /** Its objects are only those that the selector matches, and those that still carry something of its. */
  derived?: { selector?: LabelSelector };
}

/** Enough of a parent's metadata to tell what sort of change the next one is. */
export interface Snapshot {
  resourceVersion: string;
  generation?: number;
  deleting: boolean;
  hasFinalizer: boolean;
  /** A digest of the labels and annotations that others have set. */
  tags: string;
  /** For a derived function: a digest of what its source reports about this object. */
  standing?: string;
}

/** One object of one function, by uid. It is remembered while it exists, or while something is tied to it. */
export interface Parent extends Subject {
  readonly fn: WatchedFunction;
  readonly uid: string;
  namespace?: string;
  name: string;
  /** Absent when the object is gone, or has not been seen yet. */
  live?: Snapshot;
  /** How many objects have its mark or an owner reference to it. */
  tied: number;
  marked: number;
  /** Marks that must not outlive the parent: they hold or protect their object, or it is shared or orphaned. */
  holding: number;
  /** Marks of children that have not been reported as strays. */
  unreported: number;
  /** It finished its teardown or had none, so what it leaves is the garbage collector's business. */
  leftInOrder: boolean;
  /** The function has been told that it is gone. */
  released: boolean;
  /** It exists, but outside this watcher's scope. It is remembered so as not to be taken for gone. */
  foreign?: boolean;
}

export function declaredKinds(fn: WatchedFunction): KindRef[] {
  return [...fn.owns, ...fn.manages, ...fn.reads];
}

export function isTracked(fn: WatchedFunction, metadata: ObjectMeta): boolean {
  return !fn.derived || isSelected(metadata, fn.derived.selector) || carries(metadata, fn);
}

export function snapshotOf(fn: WatchedFunction, metadata: ObjectMeta): Snapshot {
  const tags = [metadata.labels, metadata.annotations].map((map = {}) =>
    Object.entries(map).filter(([key]) => !isUnmoorKey(key)),
  );
  return {
    resourceVersion: metadata.resourceVersion,
    generation: metadata.generation,
    deleting: Boolean(metadata.deletionTimestamp),
    hasFinalizer: metadata.finalizers?.includes(fn.finalizer) ?? false,
    tags: tags.some(({ length }) => length > 0) ? digest(tags, 12) : "",
    standing:
      fn.derived &&
      digest([metadata.finalizers?.filter(isUnmoorKey), metadata.annotations?.[recordKey("conditions", fn.name)]], 8),
  };
}

export function causeOf(before: Snapshot | undefined, after: Snapshot): Cause {
  if (!before || before.generation !== after.generation || before.deleting !== after.deleting) return "spec";
  // A kind without a generation does not tell which part has changed.
  return before.tags !== after.tags || after.generation === undefined ? "related" : "status";
}

/** Whether a parent that is gone has left something that only its function can put right. */
export function needsRelease(parent: Parent): boolean {
  return !parent.live && !parent.released && (parent.holding > 0 || (parent.unreported > 0 && !parent.leftInOrder));
}
