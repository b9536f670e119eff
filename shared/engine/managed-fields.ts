import { isRecord, type JsonObject, tryParseJson } from "../json.ts";
import type { KubeObject, ManagedFieldsEntry, Manifest } from "../kube/objects.ts";
import { fieldPath } from "../text.ts";
import { differences } from "./meaning.ts";

type Path = readonly (string | number)[];

export function appliedBy(object: KubeObject, manager: string): ManagedFieldsEntry | undefined {
  return object.metadata.managedFields?.find(
    (entry) => entry.manager === manager && entry.operation === "Apply" && !entry.subresource,
  );
}

/**
 * The fields of an already applied manifest that somebody has changed since.
 *
 * Whoever changes or removes a field takes it from its manager. So a field that is still ours is as the server made
 * it from our value, whatever it defaulted, normalised or let a webhook rewrite, and no schema is needed to know that.
 */
export function driftedFields(manifest: Manifest, live: KubeObject, manager: string): string[] {
  const { apiVersion: _version, kind: _kind, metadata, ...body } = manifest;
  const { name: _name, namespace: _namespace, ...rest } = metadata;
  const wanted = { ...body, metadata: rest };
  const owned = appliedBy(live, manager)?.fieldsV1;
  return owned ? lostFields(wanted, owned, live, []) : differences(wanted, live).map(({ field }) => field);
}

function lostFields(wanted: unknown, owned: unknown, live: unknown, path: Path): string[] {
  if (isEmpty(wanted)) return [];
  if (!isRecord(owned)) {
    if (!isRecord(wanted)) return [fieldPath(path)];
    return Object.entries(wanted).flatMap(([key, item]) => lostFields(item, undefined, undefined, [...path, key]));
  }
  if (Object.keys(owned).every((key) => key === ".")) {
    // Either an atomic map that is ours, or a free-form one whose every key was taken. Only the values tell.
    return isRecord(wanted) && live !== undefined ? differences(wanted, live, path).map(({ field }) => field) : [];
  }
  if (Array.isArray(wanted)) {
    const items = Array.isArray(live) ? live : [];
    return wanted.flatMap((item, index) => {
      const key = Object.keys(owned).find((candidate) => identifies(candidate, item));
      const liveItem = key && items.find((other) => identifies(key, other));
      return lostFields(item, key && owned[key], liveItem, [...path, index]);
    });
  }
  return Object.entries(isRecord(wanted) ? wanted : {}).flatMap(([key, item]) =>
    lostFields(item, owned[`f:${key}`], isRecord(live) ? (live[key] ?? null) : null, [...path, key]),
  );
}

function isEmpty(value: unknown): boolean {
  if (value === undefined || value === null) return true;
  return Array.isArray(value) ? value.length === 0 : isRecord(value) && Object.values(value).every(isEmpty);
}

/** `v:` holds a set's value and `k:` an item's key fields, of which the server may have defaulted some. */
function identifies(key: string, item: unknown): boolean {
  const id = tryParseJson(key.slice(2));
  if (key.startsWith("v:")) return id === item;
  if (!key.startsWith("k:") || !isRecord(id) || !isRecord(item)) return false;
  return Object.entries(id).every(([field, value]) =>
    item[field] === undefined ? field !== "protocol" || value === "TCP" : item[field] === value,
  );
}

/**
 * Entries of plain updates that share a field with ours, as an earlier operator's or a backup tool's do. While they
 * stand, leaving that field out of an apply would not remove it.
 */
export function coOwners(live: KubeObject, manager: string): ManagedFieldsEntry[] {
  const ours = appliedBy(live, manager)?.fieldsV1;
  if (!ours) return [];
  return (live.metadata.managedFields ?? []).filter(
    (entry) => entry.operation === "Update" && !entry.subresource && overlap(ours, entry.fieldsV1 ?? {}),
  );
}

function overlap(a: JsonObject, b: JsonObject): boolean {
  return Object.entries(a).some(([key, ours]) => {
    const theirs = b[key];
    if (key === "." || !isRecord(ours) || !isRecord(theirs)) return false;
    return Object.keys(ours).length + Object.keys(theirs).length === 0 || overlap(ours, theirs);
  });
}
