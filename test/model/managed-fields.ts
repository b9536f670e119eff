// Who manages which field. A field is the path to a value that is no map, so every list counts as one field.
import { isDeepStrictEqual } from "node:util";
import { isRecord, mergePatch, valueAt } from "../../shared/json.ts";

/** The object after a server-side apply. What the manager no longer sets is removed, unless another manages it too. */
export function applied(before, manifest, manager) {
  const author = { manager, operation: "Apply" };
  const entries = before?.metadata.managedFields ?? [];
  const theirs = entries.filter((entry) => !isBy(entry, author)).flatMap(fieldsIn);
  const formerlyOurs = entries.filter((entry) => isBy(entry, author)).flatMap(fieldsIn);
  const unclaimed = formerlyOurs.filter((field) => !theirs.some((other) => isDeepStrictEqual(field, other)));
  const after = mergePatch(mergePatch(before, treeOf(unclaimed, null)), manifest);
  return withEntry(before, after, author, () => fieldsOf(manifest));
}

/** The object after any other write, whose manager gains the fields that it has changed. */
export function updated(before, after, manager, subresource?) {
  const changed = fieldsOf(after).filter((field) => !isSameAt(field, before, after));
  return withEntry(before, after, { manager, operation: "Update", subresource }, (kept) => [...kept, ...changed]);
}

/** Whoever changes or removes a field takes it from all its managers. */
function withEntry(before, after, author, ownFields) {
  const entries = after.metadata.managedFields ?? [];
  const kept = (entry) => fieldsIn(entry).filter((field) => isSameAt(field, before, after));
  const others = entries.filter((entry) => !isBy(entry, author)).map((entry) => [entry, kept(entry)]);
  const own = ownFields(entries.filter((entry) => isBy(entry, author)).flatMap(kept));
  const managedFields = [...others, [author, own]]
    .filter(([, fields]) => fields.length > 0)
    .map(([entry, fields]) => ({ ...entry, fieldsV1: treeOf(fields, {}, "f:") }))
    .sort((a, b) => `${a.manager} ${a.subresource}`.localeCompare(`${b.manager} ${b.subresource}`));
  return { ...after, metadata: { ...after.metadata, managedFields } };
}

function isBy(entry, author) {
  return ["manager", "operation", "subresource"].every((key) => entry[key] === author[key]);
}

function isSameAt(field, before, after) {
  return isDeepStrictEqual(valueAt(before, field), valueAt(after, field));
}

function fieldsOf({ apiVersion: _version, kind: _kind, metadata, ...body }) {
  const { labels, annotations, finalizers, ownerReferences } = metadata;
  return pathsIn({ ...body, metadata: { labels, annotations, finalizers, ownerReferences } });
}

function fieldsIn({ fieldsV1 }) {
  return pathsIn(fieldsV1).map((path) => path.map((key) => key.slice("f:".length)));
}

function pathsIn(tree) {
  return Object.entries(tree).flatMap(([key, value]) => {
    if (value === undefined) return [];
    return isRecord(value) && Object.keys(value).length > 0 ? pathsIn(value).map((path) => [key, ...path]) : [[key]];
  });
}

function treeOf(paths, leaf, prefix = "") {
  const tree = {};
  for (const path of paths) {
    let place = tree;
    for (const key of path.slice(0, -1)) place = place[prefix + key] ??= {};
    place[prefix + path.at(-1)] = leaf;
  }
  return tree;
}
