// Conditions are stored in the parent's status, or in an annotation where the status has no room for them.
import type { Condition } from "../definition/outcome.ts";
import { isRecord, tryParseJson } from "../json.ts";
import { recordKey } from "./keys.ts";
import type { Annotated } from "./seal.ts";

export interface StoredCondition extends Condition {
  lastTransitionTime?: string;
  observedGeneration?: number;
}

/** A target has this in its annotation from its first finalizer until its guards are on. */
export const PROTECTING: StoredCondition = { type: "Ready", status: "False", reason: "Protecting" };

export function asConditions(value: unknown): StoredCondition[] {
  return Array.isArray(value) ? value.filter((item) => isRecord(item) && typeof item.type === "string") : [];
}

/** The annotation keeps only what needs attention, so that a healthy object costs no write. */
export function conditionsAnnotation(conditions: StoredCondition[]): string | undefined {
  const normal: Record<string, string> = { Ready: "True", Paused: "False", Deleting: "False" };
  const noteworthy = conditions.filter(({ type, status }) => normal[type] !== status);
  return noteworthy.length > 0 ? JSON.stringify({ v: 1, conditions: noteworthy }) : undefined;
}

export function annotatedConditions(object: Annotated, functionName: string): StoredCondition[] {
  const record = tryParseJson(object.metadata.annotations?.[recordKey("conditions", functionName)]);
  return isRecord(record) && record.v === 1 ? asConditions(record.conditions) : [];
}
