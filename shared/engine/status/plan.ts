// The writes that bring a parent's status and conditions up to date, and the Events that announce the news.
import type { z } from "zod";
import { isRecord, type JsonObject, mergePatch, valueAt } from "../../json.ts";
import { kindOf } from "../../kube/objects.ts";
import type { Schema } from "../../kube/schemas.ts";
import { annotatedConditions, asConditions, conditionsAnnotation, type StoredCondition } from "../../stored/index.ts";
import type { PlanContext } from "../context.ts";
import { patchBetween } from "../diff/meaning.ts";
import { planRecords } from "../plan-common.ts";
import { Reason } from "../problem.ts";
import type { EventStep, Step, Write } from "../steps.ts";
import { conditionsFor, type Findings, mergeConditions } from "./plan-conditions.ts";
import { acceptsOnly, asStored, keepsConditions } from "./schema.ts";

/** `schema` is that of `status` in the installed CRD. It is undefined where the status is not the function's to write. */
export function planStatus(context: PlanContext, schema: Schema | undefined, findings: Findings): Step[] {
  const { fn, parent, resource, hints, now } = context;
  const path = fn.conditions?.path?.(kindOf(parent).version) ?? ["conditions"];
  // Without the subresource, each status write would raise the generation that it reports.
  const hasSubresource = resource.subresources.includes("status");
  const generation = hasSubresource ? context.observed.metadata.generation : undefined;
  // Until the function has given a status, fields that the CRD requires may be missing, and a write would be refused.
  const writable = findings.status !== undefined || isRecord(parent.status) || acceptsOnly(schema, [path[0]]);
  const inStatus = writable && hasSubresource && keepsConditions(schema, path);

  const before = inStatus ? asConditions(valueAt(parent.status, path)) : annotatedConditions(parent, fn.name);
  const after = mergeConditions(before, conditionsFor(fn, findings, hints.loop), {
    now,
    generation: inStatus ? generation : undefined,
    failing: findings.problems?.some(({ reason }) => reason === Reason.error),
  });

  const succeeded = findings.reconciled && !findings.problems?.length;
  const engines = {
    observedGeneration: (succeeded ? generation : undefined) ?? valueAt(parent.status, ["observedGeneration"]),
    ...(inStatus && after.length + before.length > 0 && nested(path, after)),
  };
  const steps = schema && writable ? planPatch(context, schema, findings.status, engines) : [];
  const conditions = (inStatus ? undefined : conditionsAnnotation(after)) ?? null;
  return [...steps, ...planRecords(context, { conditions }, "report"), ...planEvents(context, before, after, findings)];
}

/** The function's own fields alone. They hold a call's result, which stays true however the parent has changed. */
export function planOwnStatus(context: PlanContext, schema: Schema | undefined, status: unknown): Write[] {
  if (!schema || status === undefined) return [];
  const engines = { observedGeneration: valueAt(context.parent.status, ["observedGeneration"]) };
  return planPatch(context, schema, status, engines).map((write) => ({ ...write, anyVersion: true }));
}

function planPatch(
  { fn, parent, resource }: PlanContext,
  schema: Schema,
  given: unknown,
  engines: JsonObject,
): Write[] {
  const stored = isRecord(parent.status) ? parent.status : {};
  const own = given === undefined ? stored : withOwnFields(fn.resource.status, stored, plain(given));
  const status = patchBetween(stored, asStored(mergePatch(own, plain(engines)), schema), ["status"]);
  const verb = resource.subresources.includes("status") ? "status" : "patch";
  return status ? [{ verb, object: parent, patch: { status }, why: "report" }] : [];
}

/** One Event for each reason that is news, and none for a pass that went well. */
function planEvents(
  { marker }: PlanContext,
  before: StoredCondition[],
  after: StoredCondition[],
  findings: Findings,
): EventStep[] {
  const failed = Boolean(findings.problems?.length);
  const events = new Map<string, EventStep>();
  for (const { type, status, reason, message = "" } of after) {
    const old = before.find((condition) => condition.type === type);
    const aboutSpec = type === "Unsupported" || type === "SpecWarning";
    const news = old?.status !== status || old.reason !== reason || (aboutSpec && old.message !== message);
    const warning = status === "True" ? type === "Stalled" || aboutSpec : type === "Ready" && failed;
    const informs = status === "True" && (type === "Deleting" || type === "Paused") && !failed;
    if (news && (warning || informs) && !events.has(reason)) {
      events.set(reason, { verb: "event", from: marker.function, about: marker.parent, warning, reason, message });
    }
  }
  return [...events.values()];
}

function plain(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value));
}

function nested(path: readonly string[], value: unknown): JsonObject {
  return path.reduceRight((inner, key) => ({ [key]: inner }), value) as JsonObject;
}

/** The function owns the fields that its schema declares. The others may be another controller's, and are kept. */
export function withOwnFields(schema: z.ZodType | undefined, stored: unknown, wanted: unknown): unknown {
  const shape = shapeOf(schema);
  if (!shape || !isRecord(stored) || !(isRecord(wanted) || wanted === undefined)) return wanted;
  const entries = Object.keys({ ...stored, ...wanted }).flatMap((key) => {
    const [old, next] = [valueAt(stored, [key]), valueAt(wanted, [key])];
    const value = Object.hasOwn(shape, key) ? withOwnFields(shape[key], old, next) : (next ?? old);
    return value === undefined ? [] : [[key, value]];
  });
  return entries.length > 0 || wanted ? Object.fromEntries(entries) : undefined;
}

function shapeOf(schema: z.ZodType | undefined): Record<string, z.ZodType> | undefined {
  if (!schema) return {};
  const { shape, innerType } = schema.def as { shape?: Record<string, z.ZodType>; innerType?: z.ZodType };
  return innerType ? shapeOf(innerType) : shape;
}
