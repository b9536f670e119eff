import { z } from "zod";
import { shorten } from "../definition/names.ts";
import { objectRefSchema } from "../events/protocol.ts";
import { digest, tryParseJson } from "../json.ts";
import type { ObjectMeta } from "../kube/objects.ts";

/** Its value is the object's own plural, because labels spread: from a Service to its EndpointSlices, for one. */
export const HOLD_LABEL = "unmoor.dev/hold";

/**
 * Ties an object to one parent. It is stored as an annotation and a label under one key, which holds the parent's uid.
 * Only the two together count: controllers copy labels to some objects and annotations to others.
 */
const markSchema = z.object({
  v: z.literal(1),
  function: z.string(),
  parent: objectRefSchema.required({ uid: true }),
  /** The parent made it, or adopted it. */
  child: z.literal(true).optional(),
  /** For a child, a digest of its own namespace and name, so that a copy of it is not taken for it. */
  on: z.string().optional(),
  /** Other parents may own this child too. */
  shared: z.literal(true).optional(),
  /** The parent is its owner by reference, so that losing the reference tells of an orphan deletion. */
  witness: z.literal(true).optional(),
  /** Cascades must leave it for the parent's teardown. */
  held: z.literal(true).optional(),
  /** The parent's teardown reads it, so it has a finalizer under the mark's key. */
  needed: z.literal(true).optional(),
  /** The parent vanished without teardown, and that has been reported. */
  stray: z.literal(true).optional(),
  /** A digest of the manifest last applied. */
  applied: z.string().optional(),
  /** Counts rewrites for which no input had changed. */
  churn: z.object({ inputs: z.string(), count: z.number(), at: z.string(), field: z.string() }).optional(),
});

export type Mark = z.infer<typeof markSchema>;

/** Who marks: one function, for one parent. */
export type Marker = Pick<Mark, "function" | "parent">;

/** The key of the label, whose value is the stage, and of the annotation. */
export function markKey(marker: { function: string; parent: { uid: string } }): string {
  // A derived function's name has dots. The key has one, before the uid.
  return `unmoor.dev/${shorten(marker.function.replaceAll(".", "-"), 26, marker.function)}.${marker.parent.uid}`;
}

/** The key of one of a function's annotations on a parent. */
export function recordKey(record: "inventory" | "teardown" | "conditions", functionName: string): string {
  return `unmoor.dev/${record}.${shorten(functionName, 52)}`;
}

export function isUnmoorKey(key: string): boolean {
  return key.startsWith("unmoor.dev/");
}

type Marked = Pick<ObjectMeta, "namespace" | "name" | "labels" | "annotations">;

export function bearerOf({ namespace, name }: Marked): string {
  return digest([namespace ?? "", name], 6);
}

function markAt(metadata: Marked, key: string): Mark | undefined {
  const { labels, annotations } = metadata;
  if (labels?.[key] === undefined) return undefined;
  const mark = markSchema.safeParse(tryParseJson(annotations?.[key])).data;
  if (!mark || markKey(mark) !== key) return undefined;
  if (!mark.on || mark.on === bearerOf(metadata)) return mark;
  // All that matters of a copy is the hold that came with it, which has to come off.
  return mark.held && { v: mark.v, function: mark.function, parent: mark.parent, held: true };
}

export function marksOn(metadata: Marked): Mark[] {
  return Object.keys(metadata.labels ?? {}).flatMap((key) => (isUnmoorKey(key) && markAt(metadata, key)) || []);
}

export function markOf(metadata: Marked, marker: Marker): Mark | undefined {
  return metadata.labels && markAt(metadata, markKey(marker));
}
