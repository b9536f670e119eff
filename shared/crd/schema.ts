import { z } from "zod";
import { isRecord } from "../json.ts";
import { messageOf } from "../text.ts";
import { ANY_INPUT, annotate, FLAGS, REFUSED } from "./annotate.ts";
import { ANY_VALUE, INT_OR_STRING, intersect, PRESERVE, type Schema, unite } from "./combine.ts";
import { toGoPattern } from "./pattern.ts";

/** Keywords that a CRD takes as zod gives them. The API server refuses most others. */
const KEPT = [
  ...["type", "title", "description", "default", "nullable", "enum", "required"],
  ...["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"],
];

/** The formats that an author may ask for with `meta`. annotate.ts has removed those of zod that mean something else. */
const FORMATS = new Set([
  ...["date", "date-time", "email", "ipv4", "ipv6", "uri", "uuid"],
  ...["byte", "password", "int32", "int64", "float", "double"],
]);

/** Where in the schema the conversion is. */
interface Position {
  field: string;
  definitions: Record<string, Schema>;
  /** The references being inlined around this position. */
  open: string[];
  /** The text of the CEL rules and list keys around this position. */
  rules: string;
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
      override: ({ zodSchema, jsonSchema }) => annotate(zodSchema, jsonSchema as Schema),
    }) as Schema;
  } catch (cause) {
    throw new Error(`${field}: ${messageOf(cause)}`, { cause });
  }
  return convert(json, {
    field,
    definitions: (json.definitions ?? {}) as Position["definitions"],
    open: ["#"],
    rules: "",
  });
}

function convert(json: Schema, outer: Position): Schema {
  const extensions = Object.entries(json).filter(([key]) => key.startsWith("x-kubernetes-"));
  const position = { ...outer, rules: outer.rules + JSON.stringify(extensions) };
  if (json[ANY_INPUT] && !needsType(json, position))
    return { ...pick(json, ["title", "description", "default"]), ...ANY_VALUE };
  if (json[REFUSED]) throw new Error(`${position.field}: ${json[REFUSED]}`);
  const flags = (json[FLAGS] ?? {}) as Record<string, string>;
  const parts = (json.allOf ?? []).map((part) => convert({ [FLAGS]: flags, ...part }, position));
  const branches = json.anyOf ?? json.oneOf;
  if (typeof json.$ref === "string") parts.push(inline(json.$ref, position));
  if (branches)
    parts.push(isAnyJson(branches) ? ANY_VALUE : unite(branches.map((branch) => convert(branch, position))));

  const own: Schema = { ...pick(json, KEPT), ...numberKeywords(json), ...Object.fromEntries(extensions) };
  // A CRD has no type for null alone.
  if (own.type === "null") delete own.type;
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

function pick(json: Schema, keywords: string[]): Schema {
  return Object.fromEntries(Object.entries(json).filter(([key]) => keywords.includes(key)));
}

/** CEL rules and list keys cannot use a field without a type, and the API server would refuse the whole CRD. */
function needsType(json: Schema, { field, rules }: Position): boolean {
  const words = (text: string): string[] => text.match(/[a-z\d]+/gi) ?? [];
  return JSON.stringify(json).includes('"x-kubernetes-') || words(rules).includes(words(field).at(-1) ?? "");
}

/** To check a whole number, the API server turns each bound and factor into a 64-bit integer, which not all survive. */
function numberKeywords(json: Schema): Schema {
  const isInteger = json.type === "integer";
  const bound = (key: string, exclusive: string, round: (value: number) => number): Schema => {
    const value = json[key];
    if (typeof value !== "number" || Math.abs(value) >= Number.MAX_SAFE_INTEGER) return {};
    return Number.isInteger(value) ? pick(json, [key, exclusive]) : { [key]: isInteger ? round(value) : value };
  };
  return {
    ...bound("minimum", "exclusiveMinimum", Math.ceil),
    ...bound("maximum", "exclusiveMaximum", Math.floor),
    ...(isInteger && Number.isSafeInteger(json.multipleOf) && { multipleOf: json.multipleOf }),
  };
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
  if (schema.nullable && schema.enum) {
    // The API server refuses null for any enum, even one that lists it, but does not test it against one inside allOf.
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
