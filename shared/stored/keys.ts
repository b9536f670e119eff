// The names under which unmoor stores things: label keys, annotation keys, finalizers and field managers.
import { shorten } from "../definition/names.ts";
import { digest } from "../json.ts";
import type { ObjectMeta, ObjectRef } from "../kube/objects.ts";

const PREFIX = "unmoor.dev/";
export const HOLD_PREFIX = "hold.";

/**
 * The label that the hold policy looks for. Its value is the object's own plural, so that it holds nothing when a
 * controller copies it to another kind, as from a Service to its EndpointSlices.
 */
export const HOLD_LABEL = `${PREFIX}hold`;

/** The annotations that a function keeps on a parent. */
const RECORDS = ["inventory", "teardown", "conditions"] as const;
type RecordType = (typeof RECORDS)[number];

export function isUnmoorKey(key: string): boolean {
  return key.startsWith(PREFIX);
}

/** The key of a mark's label and annotation, and the finalizer on a needed input. */
export function markKey(marker: { function: string; parent: { uid: string } }): string {
  // A derived function's name has dots, but the only dot in the key comes before the uid.
  return `${PREFIX}${shorten(marker.function.replaceAll(".", "-"), 26, marker.function)}.${marker.parent.uid}`;
}

/** Holds an object that cannot take the hold label. It is a mark's key under another domain. */
export function holdFinalizer(marker: Parameters<typeof markKey>[0]): string {
  return `${HOLD_PREFIX}${markKey(marker)}`;
}

/** The parts of a mark's key. The function's name may have been shortened. */
export function parseMarkKey(key: string): { function: string; uid: string } | undefined {
  const [, name, uid] = /^unmoor\.dev\/([a-z0-9-]+)\.([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$/.exec(key) ?? [];
  return name && uid ? { function: name, uid } : undefined;
}

/** The function that a parent's finalizer is named after. The name may have been shortened. */
export function functionInFinalizer(finalizer: string): string | undefined {
  return isUnmoorKey(finalizer) && !parseMarkKey(finalizer) ? finalizer.slice(PREFIX.length) : undefined;
}

export function recordKey(record: RecordType, functionName: string): string {
  return `${PREFIX}${record}.${shorten(functionName, 52)}`;
}

export function recordKeys(functionName: string): string[] {
  return RECORDS.map((record) => recordKey(record, functionName));
}

/** The functions that have one of these records on an object. Their names may have been shortened. */
export function functionsRecordedOn(
  { annotations = {} }: Pick<ObjectMeta, "annotations">,
  records: readonly RecordType[] = RECORDS,
): string[] {
  const prefixes = records.map((record) => recordKey(record, ""));
  return Object.keys(annotations).flatMap((key) =>
    prefixes.flatMap((prefix) => (key.startsWith(prefix) && key.slice(prefix.length)) || []),
  );
}

/** Compares two names, of which either may have been shortened for a record's key. */
export function isSameFunction(a: string, b: string): boolean {
  return recordKey("inventory", a) === recordKey("inventory", b);
}

/**
 * The field manager of a parent's children. There is one for each parent name, so parents that share a child leave each
 * other's fields alone, and a parent that is made again knows its children even after an orphan deletion.
 */
export function managerOf({ function: name, parent }: { function: string; parent: ObjectRef }): string {
  return `unmoor-${digest([name, parent.namespace ?? "", parent.name], 10)}`;
}

/** The bytes that a function's records may take on an object, whose annotations Kubernetes limits to 256 KiB in all. */
export function roomForRecords({ annotations = {} }: ObjectMeta, keys: string[]): number {
  const others = Object.entries(annotations).filter(([key]) => !keys.includes(key));
  return 256 * 1024 - Buffer.byteLength([...others.flat(), ...keys].join(""));
}

/** Labels or annotations without some of their keys, or undefined if none is left. */
export function withoutKeys(
  map: Record<string, string> | undefined,
  unwanted: (key: string) => boolean,
): Record<string, string> | undefined {
  const kept = Object.entries(map ?? {}).filter(([key]) => !unwanted(key));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}
