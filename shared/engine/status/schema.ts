// What the API server keeps of a status, according to the installed CRD.
import { isRecord, valueAt } from "../../json.ts";
import { fieldSchema, OPEN, type Schema } from "../../kube/schemas.ts";

function itemSchema(schema: Schema): Schema {
  return schema.items ?? OPEN;
}

/** Whether a list at `path` would keep a condition's type and status. */
export function keepsConditions(status: Schema | undefined, path: readonly string[]): boolean {
  const list = path.reduce<Schema | undefined>((schema, key) => schema && fieldSchema(schema, key), status);
  return Boolean(list && ["type", "status"].every((key) => fieldSchema(itemSchema(list), key)));
}

/** Whether the server would take a first status that has only these fields. */
export function acceptsOnly(status: Schema | undefined, fields: readonly (string | undefined)[]): boolean {
  return (status?.required ?? []).every(
    (key) => fields.includes(key) || status?.properties?.[key]?.default !== undefined,
  );
}

/** What the server would store for `value`: unknown fields dropped, defaults filled in. */
export function asStored(value: unknown, schema: Schema): unknown {
  if (Array.isArray(value)) return value.map((item) => asStored(item, itemSchema(schema)));
  if (!isRecord(value)) return value;
  const keys = new Set([...Object.keys(value), ...Object.keys(schema.properties ?? {})]);
  return Object.fromEntries(
    [...keys].flatMap((key) => {
      const field = fieldSchema(schema, key);
      const item = valueAt(value, [key]) ?? field?.default;
      return field && item !== undefined ? [[key, asStored(item, field)]] : [];
    }),
  );
}
