import type { z } from "zod";
import { isRecord, type JsonObject, mergePatch, valueAt } from "../json.ts";
import { kindOf } from "../kube/objects.ts";
import {
  annotatedConditions,
  asConditions,
  conditionsAnnotation,
  recordKey,
  type StoredCondition,
} from "../stored/index.ts";
import { conditionsFor, mergeConditions, type Report } from "./conditions.ts";
import { patchBetween } from "./meaning.ts";
import { notify } from "./notify.ts";
import type { Pass } from "./pass.ts";
import { Reason } from "./problem.ts";
import { acceptsOnly, asStored, keepsConditions, statusSchemaOf } from "./status-schema.ts";

/** Writes status and conditions where they differ in meaning from what the object says already. */
export async function writeReport(pass: Pass, given: Report): Promise<void> {
  const report = pass.journal.secrets.scrub(given);
  const { fn, parent, resource } = pass;
  // The status of a derived function's object belongs to whatever manages it.
  const schema = fn.derived ? undefined : await statusSchemaOf(pass.runtime.reader, resource);
  const path = fn.conditions?.path?.(kindOf(parent).version) ?? ["conditions"];
  // Without the subresource, each status write would raise the generation that it reports.
  const hasSubresource = resource.subresources.includes("status");
  // Until the function has given a status, fields that the CRD requires may be missing, and a write would be refused.
  const writable = report.status !== undefined || isRecord(parent.status) || acceptsOnly(schema, [path[0]]);
  const inStatus = writable && hasSubresource && keepsConditions(schema, path);
  const generation = hasSubresource ? pass.observed.metadata.generation : undefined;

  const before = inStatus ? asConditions(valueAt(parent.status, path)) : annotatedConditions(parent, fn.name);
  const after = mergeConditions(before, conditionsFor(fn, report, pass.hints.loop), {
    now: pass.now,
    generation: inStatus ? generation : undefined,
    failing: report.problems?.some(({ reason }) => reason === Reason.error),
  });

  if (schema && writable) {
    const stored = isRecord(parent.status) ? parent.status : {};
    const own = report.status === undefined ? stored : withOwnFields(fn.resource.status, stored, plain(report.status));
    const conditions = after.length + before.length > 0 ? after : undefined;
    const observed = report.reconciled && !report.problems?.length ? generation : undefined;
    const engines = {
      observedGeneration: observed ?? stored.observedGeneration,
      ...(inStatus && conditions && nested(path, conditions)),
    };
    const status = patchBetween(stored, asStored(mergePatch(own, plain(engines)), schema), ["status"]);
    if (status) {
      // An object without status gets the schema's defaults only once there is one, so there may be nothing to say.
      const verb = hasSubresource ? "status" : "patch";
      await pass.write({ verb, object: parent, patch: { status }, why: "report" });
    }
  }
  const annotation = inStatus ? undefined : conditionsAnnotation(after);
  await pass.writeMetadata({ annotations: { [recordKey("conditions", fn.name)]: annotation } }, "report");
  await announce(pass, before, after, report);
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

/** A Kubernetes Event for each piece of news, and none for a pass that went well. */
async function announce(
  pass: Pass,
  before: StoredCondition[],
  after: StoredCondition[],
  report: Report,
): Promise<void> {
  const failed = Boolean(report.problems?.length);
  const told = new Set<string>();
  for (const { type, status, reason, message = "" } of after) {
    const old = before.find((condition) => condition.type === type);
    const changed = old?.status !== status || old.reason !== reason;
    const aboutSpec = type === "Unsupported" || type === "SpecWarning";
    const warns = status === "True" ? type === "Stalled" || aboutSpec : type === "Ready" && failed;
    const informs = status === "True" && (type === "Deleting" || type === "Paused") && !failed;
    const news = changed || (aboutSpec && old.message !== message);
    if (!news || !(warns || informs) || told.has(reason)) continue;
    told.add(reason);
    if (warns) pass.runtime.log.warn("object needs attention", { reason, detail: message });
    await notify(pass.runtime, pass.marker, pass.marker.parent, { warning: warns, reason, message });
  }
}
