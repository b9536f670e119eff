import { z } from "zod";
import { objectRefSchema, selectorSchema } from "../events/protocol.ts";
import { canonicalJson, digest, isRecord, tryParseJson } from "../json.ts";
import type { KubeObject } from "../kube/objects.ts";
import { recordKey } from "./marks.ts";

const entrySchema = objectRefSchema.omit({ uid: true }).extend({
  stage: z.string().optional(),
  /** The name under which teardown gets this input. */
  need: z.string().optional(),
});

const stageSchema = z.object({
  name: z.string(),
  /** It works outside the cluster. */
  cleanup: z.literal(true).optional(),
  /** Those that are not children. */
  members: z
    .array(
      z.object({
        group: z.string(),
        kind: z.string(),
        name: z.string().optional(),
        selector: selectorSchema.optional(),
        /** The function picks among these by their content. */
        narrowed: z.literal(true).optional(),
        /** The stage waits for them without deleting them. */
        awaited: z.literal(true).optional(),
      }),
    )
    .optional(),
});

/** Written before anything that it lists is made or marked. Stages are there for readers without the function's code. */
const inventorySchema = z.object({
  /** The function's finalizer, while there is teardown work. */
  finalizer: z.string().optional(),
  stages: z.array(stageSchema),
  children: z.array(entrySchema),
  /** Held members and needed inputs. */
  guarded: z.array(entrySchema),
});

/** Where a teardown stands, as far as the cluster cannot tell. */
const progressSchema = z.object({
  waiting: z.object({ stage: z.string(), since: z.string() }).optional(),
  /** The blockers that wait for another teardown in turn. */
  via: z.array(objectRefSchema).optional(),
  /** The cleanups that have succeeded. */
  done: z.array(z.string()).optional(),
  /** Recorded before the evidence for it is removed. */
  orphaned: z.literal(true).optional(),
  /** The uid of a child that was made just as the deletion began. */
  late: z.string().optional(),
});

export type Entry = z.infer<typeof entrySchema>;
export type StageRecord = z.infer<typeof stageSchema>;
export type Inventory = z.infer<typeof inventorySchema>;
export type Progress = z.infer<typeof progressSchema>;

type Holder = Pick<KubeObject, "metadata">;

/**
 * The text of a record. Its checksum covers the parent's uid, so one that was edited, copied or restored is noticed.
 * That guards against accidents only: a record is a hint, and never a reason to delete.
 */
export function seal(parent: Holder, record: Inventory | Progress): string {
  return canonicalJson({ v: 1, ...record, sum: digest([parent.metadata.uid, record], 8) });
}

function unseal<T>(parent: Holder, key: string, schema: z.ZodType<T>): T | undefined {
  const stored = tryParseJson(parent.metadata.annotations?.[key]);
  if (!isRecord(stored)) return undefined;
  const { v, sum, ...record } = stored;
  return v === 1 && sum === digest([parent.metadata.uid, record], 8) ? schema.safeParse(record).data : undefined;
}

/** Undefined when it is missing or cannot be trusted. */
export function inventoryOf(parent: Holder, functionName: string): Inventory | undefined {
  return unseal(parent, recordKey("inventory", functionName), inventorySchema);
}

export function progressOf(parent: Holder, functionName: string): Progress {
  return unseal(parent, recordKey("teardown", functionName), progressSchema) ?? {};
}
