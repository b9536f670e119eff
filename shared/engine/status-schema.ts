import { isRecord, valueAt } from "../json.ts";
import type { ClusterReader } from "../kube/client.ts";
import type { ApiResource } from "../kube/discovery.ts";
import { hasStatus } from "../kube/errors.ts";
import { memoized } from "../memo.ts";

/** The parts of a structural schema that decide what the server keeps. */
export interface Schema {
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  required?: string[];
  default?: unknown;
  "x-kubernetes-preserve-unknown-fields"?: boolean;
}

const OPEN: Schema = { "x-kubernetes-preserve-unknown-fields": true };
const KEEP_MS = 60_000;
const schemasOf = memoized(
  (_reader: ClusterReader) => new Map<string, { schema: Promise<Schema | undefined>; until: number }>(),
);

/**
 * The schema of `status` in the installed CRD, which may be another project's. Writing a field that it lacks would
 * change nothing and be tried again for ever. Undefined for a kind whose status is not ours to write.
 */
export function statusSchemaOf(reader: ClusterReader, resource: ApiResource): Promise<Schema | undefined> {
  const schemas = schemasOf(reader);
  const key = `${resource.apiVersion}/${resource.plural}`;
  const kept = schemas.get(key);
  if (kept && kept.until > Date.now()) return kept.schema;
  const schema = fetchSchema(reader, resource);
  schemas.set(key, { schema, until: Date.now() + KEEP_MS });
  schema.catch(() => schemas.delete(key));
  return schema;
}

async function fetchSchema(
  reader: ClusterReader,
  { group, version, plural }: ApiResource,
): Promise<Schema | undefined> {
  if (!group.includes(".")) return undefined;
  try {
    const name = `${plural}.${group}`;
    const crd = await reader.get({ apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", name });
    const versions = (valueAt(crd, ["spec", "versions"]) ?? []) as {
      name: string;
      schema?: { openAPIV3Schema: Schema };
    }[];
    const root = versions.find((candidate) => candidate.name === version)?.schema?.openAPIV3Schema;
    return root && fieldSchema(root, "status");
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return OPEN;
  }
}

function fieldSchema(schema: Schema, key: string): Schema | undefined {
  if (schema.properties && Object.hasOwn(schema.properties, key)) return schema.properties[key];
  if (isRecord(schema.additionalProperties)) return schema.additionalProperties;
  return schema.additionalProperties || schema["x-kubernetes-preserve-unknown-fields"] ? OPEN : undefined;
}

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
