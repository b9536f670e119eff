import type { ClusterReader } from "../kube/client.ts";
import { isDeleting, type KubeObject, objectKey, refTo } from "../kube/objects.ts";
import { memoized } from "../memo.ts";
import { isChildOf, isOwnedBy, isWitness, markKey, markOf, ownerReferenceTo } from "../stored/index.ts";
import type { Pass } from "./pass.ts";
import type { Known } from "./rebuild.ts";

/**
 * What this process last saw of a parent's children. It saves a teardown its reads and decides nothing: each delete
 * has the remembered version as its precondition, so a child that was since orphaned or handed over makes the pass
 * start again, and then it reads.
 */
interface Memory {
  /** By `objectKey`. */
  versions: Map<string, [uid: string, resourceVersion: string]>;
  /** During teardown, the parent's version at which all other children were absent. A late create changes it. */
  othersAbsentAt?: string;
}

const MAX_PARENTS = 20_000;
const memoriesOf = memoized((_reader: ClusterReader) => new Map<string, Memory>());

/** Only owned children qualify, since only their versions would show an orphan deletion. */
export function rememberChildren(pass: Pass, children: KubeObject[]): void {
  const { marker, parent } = pass;
  const [all, key] = [memoriesOf(pass.runtime.reader), markKey(marker)];
  all.delete(key);
  const plain = (child: KubeObject): boolean =>
    isChildOf(child, marker) &&
    isOwnedBy(child, marker) &&
    !isDeleting(child) &&
    !isWitness(refTo(child), marker) &&
    !markOf(child.metadata, marker)?.shared;
  if (!pass.runtime.writer || !pass.hasFinalizer || !children.every(plain)) return;
  const versions: Memory["versions"] = new Map();
  for (const child of children)
    versions.set(objectKey(refTo(child)), [child.metadata.uid, child.metadata.resourceVersion]);
  const othersAbsentAt = isDeleting(parent) ? parent.metadata.resourceVersion : undefined;
  all.set(key, { versions, othersAbsentAt });
  if (all.size > MAX_PARENTS) all.delete(all.keys().next().value ?? "");
}

/** The children that exist, if memory and watcher agree on them. A memory is good for one attempt. */
export function recallChildren(pass: Pass, known: Known): KubeObject[] | undefined {
  const { marker, observed, fn, runtime } = pass;
  const [all, key] = [memoriesOf(runtime.reader), markKey(marker)];
  const memory = all.get(key);
  all.delete(key);
  if (!memory || !runtime.writer || known.rebuilt || known.guarded.length > 0 || fn.whileDeleting) return undefined;
  const children = known.children.flatMap(({ apiVersion, kind, namespace, name }): KubeObject[] => {
    const [uid, resourceVersion] = memory.versions.get(objectKey({ apiVersion, kind, namespace, name })) ?? [];
    if (!uid || !resourceVersion) return [];
    const ownerReferences = [ownerReferenceTo(marker.parent, false)];
    return [{ apiVersion, kind, metadata: { namespace, name, uid, resourceVersion, ownerReferences } }];
  });
  const accounted =
    children.length === known.children.length || memory.othersAbsentAt === observed.metadata.resourceVersion;
  return accounted && pass.hasFinalizer && pass.hints.marked === children.length ? children : undefined;
}
