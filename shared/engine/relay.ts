import type { ClusterReader } from "../kube/client.ts";
import { type ObjectRef, objectKey, refTo } from "../kube/objects.ts";
import { memoized } from "../memo.ts";
import { Recent } from "../recent.ts";
import type { Pass, Runtime } from "./pass.ts";

/** A parent, and when the API server was asked for it, by `performance.now()`. */
type Reading = Pick<Pass, "observed" | "readAt">;

/** No longer than a single pass may well take from its read to its writes. */
const FRESH_MS = 250;
const MAX_READINGS = 256;
const readingsOf = memoized((_reader: ClusterReader) => new Recent<string, Reading>(FRESH_MS, MAX_READINGS));

/** Leaves the parent for the follow-up. Only for a pass whose next deletes have their children's versions to go by. */
export function relayParent({ runtime: { reader }, fn, parent, readAt }: Pass): void {
  readingsOf(reader).set(`${fn.name} ${objectKey(refTo(parent))}`, { observed: parent, readAt });
}

/** What the last pass left, once, if it was read a moment ago and the watcher has seen no other version since. */
export function relayedParent(
  functionName: string,
  ref: ObjectRef,
  resourceVersion: string | undefined,
  { reader }: Runtime,
): Reading | undefined {
  const reading = readingsOf(reader).take(`${functionName} ${objectKey(ref)}`);
  if (!reading || performance.now() - reading.readAt > FRESH_MS) return undefined;
  return reading.observed.metadata.resourceVersion === resourceVersion ? reading : undefined;
}
