import { z } from "zod";
import { isRecord } from "../json.ts";
import { messageOf } from "../text.ts";
import { ANY_VALUE, INT_OR_STRING, intersect, PRESERVE, type Schema, unite } from "./combine.ts";
import { toGoPattern } from "./pattern.ts";

/** Keywords that a CRD takes as zod gives them. The API server refuses most others. */
const KEPT = new Set([
  ...["type", "title", "description", "default", "nullable", "enum", "required", "multipleOf"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"],
  ...["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"],
]);

/** Formats that mean the same to zod and to Kubernetes. `duration` and `hostname`, for two, do not. */
const FORMATS = new Set([
  ...["date", "date-time", "email", "ipv4", "ipv6", "uri", "uuid"],
  ...["byte", "password", "int32", "int64", "float", "double"],
]);

const REFUSED = "x-unmoor-refused";
const FLAGS = "x-unmoor-flags";
const NOT_JSON = new Set(["bigint", "custom", "date", "file", "function", "map", "nan", "set", "symbol"]);

/** Where in the schema the conversion is. */
interface Position {
  field: string;
  definitions: Record<string, Schema>;
  /** The references being inlined around this position. */
  open: string[];
}

/**
 * The structural schema of a CRD for a zod schema. Where Kubernetes cannot say the same, the result admits more and
 * leaves the rest to zod, which checks every object again. Errors start with the name of the field.
 */
export function toCrdSchema(schema: z.ZodType, field: string): Schema {
  let json: Schema;
  try {
    json = z.toJSONSchema(schema, {
      target: "openapi-3.0",
      io: "input",
      unrepresentable: "any",
      override: annotate,
    }) as Schema;
  } catch (cause) {
    throw new Error(`${field}: ${messageOf(cause)}`, { cause });
  }
  return convert(json, { field, definitions: (json.definitions ?? {}) as Position["definitions"], open: ["#"] });
}

/** Notes what zod's output leaves out, for `convert`, which knows the field's name. */
function annotate({
  zodSchema,
  jsonSchema,
}: {
  zodSchema: z.core.$ZodTypes;
  jsonSchema: Record<string, unknown>;
}): void {
  const { def } = zodSchema._zod;
  if (NOT_JSON.has(def.type)) jsonSchema[REFUSED] = `z.${def.type}() describes no JSON value`;
  if (def.type === "tuple") {
    const types = [...def.items, ...(def.rest ? [def.rest] : [])].map((item) => item._zod.def.type);
    if (new Set(types).size > 1) jsonSchema[REFUSED] = "a tuple of mixed types has no equivalent in a CRD";
  }
  if (def.type === "string") {
    const patterns = [def, ...(def.checks ?? []).map((check) => check._zod.def)].flatMap((part) =>
      "pattern" in part && part.pattern instanceof RegExp ? [[part.pattern.source, part.pattern.flags]] : [],
    );
    jsonSchema[FLAGS] = Object.fromEntries(patterns);
  }
}

function convert(json: Schema, position: Position): Schema {
  if (json[REFUSED]) throw new Error(`${position.field}: ${json[REFUSED]}`);
  const flags = (json[FLAGS] ?? {}) as Record<string, string>;
  const parts = (json.allOf ?? []).map((part) => convert({ [FLAGS]: flags, ...part }, position));
  const branches = json.anyOf ?? json.oneOf;
  if (typeof json.$ref === "string") parts.push(inline(json.$ref, position));
  if (branches)
    parts.push(isAnyJson(branches) ? ANY_VALUE : unite(branches.map((branch) => convert(branch, position))));

  const own: Schema = Object.fromEntries(
    Object.entries(json).filter(([key]) => KEPT.has(key) || key.startsWith("x-kubernetes-")),
  );
  if (own.minimum === Number.MIN_SAFE_INTEGER) delete own.minimum;
  if (own.maximum === Number.MAX_SAFE_INTEGER) delete own.maximum;
  // The API server truncates a fractional bound or factor when it checks a whole number, and would refuse valid values.
  if (!Number.isInteger(json.multipleOf)) delete own.multipleOf;
  if (!Number.isInteger(json.minimum)) delete own.exclusiveMinimum;
  if (!Number.isInteger(json.maximum)) delete own.exclusiveMaximum;
  if (FORMATS.has(String(json.format))) own.format = json.format;
  const pattern = json.pattern && toGoPattern(json.pattern, flags[json.pattern]);
  if (pattern) own.pattern = pattern;
  if (json.not) own.not = {};
  if (json.type === "object") Object.assign(own, convertFields(json, position));
  if (json.type === "array") own.items = convert(json.items ?? {}, { ...position, field: `${position.field}[]` });
  if (own.enum && !own.type) {
    parts.push(unite(own.enum.map(literal)));
    delete own.enum;
  }
  return finish(parts.reduce(intersect, own));
}

function inline(reference: string, position: Position): Schema {
  const target = position.definitions[reference.replace("#/definitions/", "").replace(/~1/g, "/").replace(/~0/g, "~")];
  if (!target || position.open.includes(reference)) {
    throw new Error(
      `${position.field}: a recursive schema has no equivalent in a CRD; use z.unknown() where it recurs`,
    );
  }
  return convert(target, { ...position, open: [...position.open, reference] });
}

/** Recognises z.json(), whose schema is recursive but simply admits any value. */
function isAnyJson(branches: Schema[]): boolean {
  return ["string", "number", "boolean", "array", "object"].every((type) => branches.some((it) => it.type === type));
}

function literal(value: unknown): Schema {
  return { type: value === null ? "string" : Number.isInteger(value) ? "integer" : typeof value, enum: [value] };
}

function convertFields(
  { properties = {}, additionalProperties, patternProperties }: Schema,
  position: Position,
): Schema {
  const within = (name: string, json: Schema): Schema =>
    convert(json, { ...position, field: `${position.field}.${name}` });
  const fields = Object.entries(properties).map(([name, json]) => [name, within(name, json)] as const);
  const declared: Schema = fields.length > 0 ? { properties: Object.fromEntries(fields) } : {};
  const others = isRecord(additionalProperties) ? within("*", additionalProperties) : undefined;
  if (!others && !patternProperties) return declared;
  // A CRD's object has either named fields or typed values, never both.
  const typed = others && fields.length === 0 && (others.type || others[INT_OR_STRING]);
  return typed ? { additionalProperties: others } : { ...declared, [PRESERVE]: true };
}

function finish(schema: Schema): Schema {
  if (schema[INT_OR_STRING]) {
    delete schema.type;
    delete schema[PRESERVE];
  } else if (!schema.type) {
    Object.assign(schema, ANY_VALUE);
  }
  if (schema.required?.length === 0) delete schema.required;
  if (schema.nullable && schema.enum && !schema.enum.includes(null)) {
    // The API server tests null against an enum, but not against one inside allOf.
    schema.allOf = [...(schema.allOf ?? []), { enum: schema.enum }];
    delete schema.enum;
  }
  if (isRecord(schema.default)) schema.default = withDefaults(schema.default, schema);
  return schema;
}

/** The API server tests a default against the CEL rules before it fills in the defaults below it. */
function withDefaults(value: object, { properties = {} }: Schema): object {
  const below = Object.entries(properties).filter(([, field]) => field.default !== undefined);
  return { ...Object.fromEntries(below.map(([name, field]) => [name, field.default])), ...value };
}
