// zod's JSON Schema describes the values that an author has in mind, and zod itself admits more than those. This file
// corrects the description of each schema, and notes what schema.ts needs to know beyond it.
import { z } from "zod";
import type { Schema } from "./combine.ts";

/** Why a CRD cannot describe the schema. */
export const REFUSED = "x-unmoor-refused";
/** zod converts or replaces a value of another type instead of refusing it. */
export const ANY_INPUT = "x-unmoor-any-input";
/** The flags of each of its patterns. */
export const FLAGS = "x-unmoor-flags";

const NOT_JSON = new Set(["bigint", "custom", "date", "file", "function", "map", "nan", "set", "symbol"]);
const CHECK_KEYWORDS = [
  ...["format", "minLength", "maxLength", "minItems", "maxItems"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
];
/** Kubernetes admits all that zod admits under these names. Its `uri`, for one, refuses a fragment after a host. */
const SHARED_FORMATS = new Set(["date", "date-time", "ipv4", "ipv6", "uuid"]);

/** The fields of zod's various checks that matter here. */
interface Check {
  check?: string;
  format?: string;
  pattern?: RegExp;
  position?: number;
  /** Only `z.stringFormat` has it among the formats. */
  fn?: unknown;
}

export function annotate(schema: z.core.$ZodTypes, json: Schema): void {
  const { def } = schema._zod;
  // A format such as z.url() is its own first check.
  const checks = [def, ...(def.checks ?? []).map((check) => check._zod.def)] as Check[];
  if (NOT_JSON.has(def.type)) json[REFUSED] = `z.${def.type}() describes no JSON value`;
  if (takesAnyInput(schema)) json[ANY_INPUT] = true;
  const firstChange = checks.findIndex(changesValue);
  if (firstChange >= 0 && !checks.slice(firstChange).every(changesValue)) dropChecks(json);
  switch (def.type) {
    case "string":
      annotateString(schema, checks, json);
      break;
    case "tuple": {
      const types = [...def.items, ...(def.rest ? [def.rest] : [])].map((item) => item._zod.def.type);
      if (new Set(types).size > 1) json[REFUSED] = "a tuple of mixed types has no equivalent in a CRD";
      break;
    }
    case "object":
      // zod lists a field with `catch` or `preprocess` as required, although it may be absent.
      json.required &&= json.required.filter((name) => !def.shape[name]?._zod.optin);
      break;
    case "record":
      if (def.valueType._zod.optin) delete json.required;
      if (def.mode === "loose") json.additionalProperties = {};
      break;
    case "default":
      // zod does not check a default, but the API server would refuse the whole CRD for one that fails.
      if ("default" in json && !z.safeParse(def.innerType, json.default).success) delete json.default;
  }
}

function takesAnyInput({ _zod: { def } }: z.core.$ZodTypes): boolean {
  if (def.type === "pipe") return def.in._zod.def.type === "transform";
  return def.type === "catch" || def.type === "success" || ("coerce" in def && Boolean(def.coerce));
}

/** `trim` and its like are overwrites, and a URL is trimmed too. */
function changesValue({ check, format }: Check): boolean {
  return check === "overwrite" || format === "url";
}

/** For checks that zod makes on a changed value, while the API server would make them on the value as it was written. */
function dropChecks(json: Schema): void {
  for (const keyword of CHECK_KEYWORDS) delete json[keyword];
  dropPatterns(json);
  if (json.type === "integer") json.type = "number";
}

function dropPatterns(json: Schema): void {
  delete json.pattern;
  json.allOf &&= json.allOf.filter((part) => !part.pattern);
}

function annotateString(schema: z.core.$ZodType, checks: Check[], json: Schema): void {
  json[FLAGS] = Object.fromEntries(checks.flatMap(({ pattern }) => (pattern ? [[pattern.source, pattern.flags]] : [])));
  const isShared = SHARED_FORMATS.has(String(json.format)) && !checks.some(({ format, fn }) => format && fn);
  const isAuthors = checks.every(({ format }) => !format) || z.globalRegistry.get(schema)?.format;
  if (!isShared && !isAuthors) delete json.format;
  // zod checks these with code, and the patterns that it gives for them are narrower.
  if (checks.some(({ format, position }) => format === "ipv6" || format === "cidrv6" || position !== undefined)) {
    dropPatterns(json);
  }
}
