import { z } from "zod";
import type { FunctionDefinition } from "../definition/function.ts";
import { validate, viewOf } from "../engine/index.ts";
import { RequestError } from "../host/index.ts";
import { canonicalJson, isRecord } from "../json.ts";
import { isDeleting, type KubeObject } from "../kube/objects.ts";
import type { Logger } from "../log.ts";
import { describeIssues, messageOf, printable } from "../text.ts";

const ENVELOPE = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview" } as const;

const object = z.custom<KubeObject>(
  (value) => isRecord(value) && isRecord(value.metadata),
  "expected an object with metadata",
);
const common = z.object({
  uid: z.string().min(1),
  kind: z.object({ group: z.string().default(""), kind: z.string() }),
  subResource: z.string().optional(),
});
const reviewSchema = z.object({
  apiVersion: z.literal(ENVELOPE.apiVersion),
  kind: z.literal(ENVELOPE.kind),
  request: z.discriminatedUnion("operation", [
    common.extend({ operation: z.literal("CREATE"), object }),
    common.extend({ operation: z.literal("UPDATE"), object, oldObject: object }),
    common.extend({ operation: z.literal("DELETE"), oldObject: object.nullish() }),
    common.extend({ operation: z.literal("CONNECT") }),
  ]),
});

type ReviewRequest = z.infer<typeof reviewSchema>["request"];

interface Decision {
  refusal?: { code: number; reason: string; message: string };
  warnings?: string[];
}

/** The answer to an AdmissionReview. It throws only for a body that is no review of the function's kind. */
export function review(fn: FunctionDefinition, body: unknown, log: Logger): object {
  const parsed = reviewSchema.safeParse(body);
  if (!parsed.success) {
    throw new RequestError(400, `the body is not an AdmissionReview v1: ${describeIssues(parsed.error)}`);
  }
  const { request } = parsed.data;
  const { refusal, warnings = [] } = decide(fn, request, log);
  const response = {
    uid: request.uid,
    allowed: !refusal,
    status: refusal && { status: "Failure", ...refusal, message: oneLine(refusal.message) },
    warnings: warnings.length > 0 ? warnings.map(oneLine) : undefined,
  };
  return { ...ENVELOPE, response };
}

/** The webhook's registration filters out most of the requests that are exempt here, but it may have been edited. */
function decide(fn: FunctionDefinition, request: ReviewRequest, log: Logger): Decision {
  if (request.subResource || request.operation === "CONNECT") return {};
  const { group, kind } = request.kind;
  if (group !== fn.resource.group || kind !== fn.resource.kind) {
    throw new RequestError(400, `${fn.name} reviews ${fn.resource.kind}.${fn.resource.group}, not ${kind}.${group}`);
  }
  if (request.operation === "DELETE") return request.oldObject ? warnOnDelete(fn, request.oldObject, log) : {};

  // Only the stored object can be in deletion. A timestamp in a new one is just something its author typed.
  const old = request.operation === "UPDATE" ? request.oldObject : undefined;
  if (old && (isDeleting(old) || canonicalJson(old.spec) === canonicalJson(request.object.spec))) return {};
  try {
    const { errors, warnings } = validate(fn, request.object, old);
    if (errors.length === 0) return { warnings };
    return { warnings, refusal: { code: 403, reason: "Forbidden", message: errors.join("; ") } };
  } catch (error) {
    log.error("a write was refused because validate failed", { function: fn.name, error });
    return { refusal: { code: 500, reason: "InternalError", message: messageOf(error) } };
  }
}

function warnOnDelete(fn: FunctionDefinition, old: KubeObject, log: Logger): Decision {
  try {
    const given: unknown = fn.warnOnDelete?.(viewOf(fn, old).stored);
    // An async hook is refused below, but its unhandled rejection would still end the process.
    if (given instanceof Promise) given.catch(() => {});
    const { data } = z.array(z.string()).default([]).safeParse(given);
    if (!data) throw new Error("it must return a list of messages, and must not be async");
    return { warnings: data };
  } catch (error) {
    log.error("warnOnDelete failed", { function: fn.name, error });
    return {};
  }
}

/** Warnings travel in headers, and the API server drops one that holds a control character. */
function oneLine(text: string): string {
  return printable(text.replace(/\s+/g, " ").trim());
}
