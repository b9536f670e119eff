import { canonicalJson } from "../json.ts";

/** An OpenAPI schema, as zod gives it or as a CRD takes it. */
export interface Schema {
  type?: string;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  items?: Schema;
  required?: string[];
  enum?: unknown[];
  pattern?: string;
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  [keyword: string]: unknown;
}

export const PRESERVE = "x-kubernetes-preserve-unknown-fields";
export const INT_OR_STRING = "x-kubernetes-int-or-string";
const RULES = "x-kubernetes-validations";
export const ANY_VALUE: Readonly<Schema> = { [PRESERVE]: true, nullable: true };

/** A structural schema for the values of both. Where they differ in a bound or a description, `a` wins. */
export function intersect(a: Schema, b: Schema): Schema {
  const both: Schema = { ...b, ...a };
  for (const key of ["required", "allOf", RULES]) {
    if (a[key] && b[key]) both[key] = distinct([a[key], b[key]].flat());
  }
  if (a.pattern && b.pattern && a.pattern !== b.pattern) both.allOf = [...(both.allOf ?? []), { pattern: b.pattern }];
  if (a.items && b.items) both.items = intersect(a.items, b.items);
  if (a.properties && b.properties) both.properties = mergeFields([a, b], (fields) => fields.reduce(intersect));
  if (both.properties && both.additionalProperties) {
    delete both.additionalProperties;
    both[PRESERVE] = true;
  }
  return both;
}

/** A structural schema for the values of any branch. A CRD allows one type in each place, so some admit more. */
export function unite(all: Schema[]): Schema {
  const branches = distinct(all.filter((branch) => !branch.not && canonicalJson(branch.enum) !== "[null]"));
  const nullable = all.some((branch) => !branch.not && (branch.nullable || branch.enum?.includes(null)));
  const [first] = branches;
  if (!first) return { ...ANY_VALUE };
  return { ...(branches.length === 1 ? first : uniteSeveral(branches)), ...(nullable && { nullable }) };
}

function uniteSeveral(branches: Schema[]): Schema {
  const types = distinct(branches.flatMap(typesOf)).sort();
  if (types.join() === "integer,string") return { [INT_OR_STRING]: true };
  const type = types.join() === "integer,number" ? "number" : types.length === 1 && types[0];
  if (!type || type === "any") return { ...ANY_VALUE };
  const common = { ...commonKeywords(branches), type };
  if (type === "object") return uniteObjects(branches, common);
  if (type === "array") return { ...common, items: unite(branches.map(({ items }) => items ?? ANY_VALUE)) };
  if (!branches.every((branch) => branch.enum)) return common;
  return { ...common, enum: distinct(branches.flatMap((branch) => branch.enum)) };
}

function typesOf(schema: Schema): string[] {
  if (schema[INT_OR_STRING]) return ["integer", "string"];
  return [schema.type === "number" && schema.enum?.every(Number.isInteger) ? "integer" : (schema.type ?? "any")];
}

function commonKeywords([first = {}, ...rest]: Schema[]): Schema {
  return Object.fromEntries(
    Object.entries(first).filter(([key, value]) => rest.every((it) => canonicalJson(it[key]) === canonicalJson(value))),
  );
}

/** The fields of all branches go into the parent. The branches keep only what tells them apart. */
function uniteObjects(branches: Schema[], common: Schema): Schema {
  const open = branches.some((branch) => branch[PRESERVE] || branch.additionalProperties);
  if (branches.every((branch) => branch.additionalProperties)) {
    return { ...common, additionalProperties: unite(branches.map((branch) => branch.additionalProperties ?? {})) };
  }
  const properties = mergeFields(branches, (fields) => {
    if (fields.length === branches.length) return unite(fields);
    // The server would put one branch's default into the objects of every branch.
    const { default: _, ...field } = unite(fields);
    return open ? { ...ANY_VALUE } : field;
  });
  const anyOf = branches.flatMap((branch) => branch.anyOf ?? [discriminatorOf(branch)]);
  const allDiffer = anyOf.every((branch) => Object.keys(branch).length > 0);
  return { ...common, properties, ...(open && { [PRESERVE]: true }), ...(allDiffer && { anyOf }) };
}

/** What tells a branch from the others: its enum fields and its required ones. */
function discriminatorOf({ properties = {}, required }: Schema): Schema {
  const tags = Object.entries(properties).flatMap(([name, field]) =>
    field.enum ? [[name, { enum: field.enum }]] : [],
  );
  return { ...(tags.length > 0 && { properties: Object.fromEntries(tags) }), ...(required && { required }) };
}

function mergeFields(schemas: Schema[], merge: (fields: Schema[]) => Schema): Record<string, Schema> {
  const entries = schemas.flatMap(({ properties = {} }) => Object.entries(properties));
  const fieldsNamed = (name: string): Schema[] => entries.filter(([key]) => key === name).map(([, field]) => field);
  return Object.fromEntries(distinct(entries.map(([name]) => name)).map((name) => [name, merge(fieldsNamed(name))]));
}

function distinct<T>(items: T[]): T[] {
  return [...new Map(items.map((item) => [canonicalJson(item), item])).values()];
}
