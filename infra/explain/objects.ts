import { valueAt } from "../../shared/json.ts";
import { describeRef, type KubeObject, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import { asConditions, type StoredCondition } from "../../shared/stored/index.ts";
import type { TreeNode } from "./model.ts";

export function nameOf(object: KubeObject): string {
  return describeRef(refTo(object));
}

export function textAt(root: unknown, ...path: string[]): string | undefined {
  const value = valueAt(root, path);
  return typeof value === "string" && value ? value : undefined;
}

export function listAt(root: unknown, ...path: string[]): unknown[] {
  const value = valueAt(root, path);
  return Array.isArray(value) ? value : [];
}

export function conditionsOf(object: KubeObject): StoredCondition[] {
  return asConditions(valueAt(object, ["status", "conditions"]));
}

export function hasFinalizer(object: KubeObject, name: string): boolean {
  return object.metadata.finalizers?.includes(name) ?? false;
}

/** The field managers that wrote a finalizer. One that an admission plugin added has none. */
export function settersOf(object: KubeObject, finalizer: string): string[] {
  const path = ["f:metadata", "f:finalizers", `v:${JSON.stringify(finalizer)}`];
  const entries = (object.metadata.managedFields ?? []).filter(({ fieldsV1 }) => valueAt(fieldsV1, path));
  return [...new Set(entries.flatMap(({ manager }) => manager || []))];
}

export function graceSeconds(object: KubeObject): number {
  return Number(valueAt(object.metadata, ["deletionGracePeriodSeconds"])) || 0;
}

/** A deletion timestamp is the end of the grace period, not its start. */
export function deletedAt(object: KubeObject): string | undefined {
  const end = Date.parse(object.metadata.deletionTimestamp ?? "");
  return Number.isNaN(end) ? undefined : new Date(end - graceSeconds(object) * 1000).toISOString().replace(".000", "");
}

export function coreRef(kind: string, name: string, namespace?: string): ObjectRef {
  return { apiVersion: "v1", kind, ...(namespace ? { namespace } : {}), name };
}

export function objectNode(object: KubeObject, rest: Partial<TreeNode> = {}): TreeNode {
  return { type: "object", name: object.metadata.name, object: refTo(object), children: [], ...rest };
}

export function node(type: TreeNode["type"], name: string, rest: Partial<TreeNode> = {}): TreeNode {
  return { type, name, children: [], ...rest };
}

export function grouped<T>(pairs: [string, T][]): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const [key, value] of pairs) {
    const group = groups.get(key) ?? [];
    groups.set(key, group);
    group.push(value);
  }
  return groups;
}

/** For where the namespace goes without saying. */
export function shortName({ kind, metadata }: KubeObject): string {
  return `${kind} ${metadata.name}`;
}
