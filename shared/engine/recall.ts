import type { ClusterReader } from "../kube/client.ts";
import { isDeleting, type KubeObject, objectKey, refTo } from "../kube/objects.ts";
import { markKey, markOf } from "./marks.ts";
import { isChildOf, isOwnedBy, isWitness, ownerReferenceTo } from "./ownership.ts";
import type { Pass } from "./pass.ts";
import type { Known } from "./rebuild.ts";

/**
 * What this process last saw of a parent's children. It saves a teardown its reads and decides nothing: each delete
 * has the remembered version as its precondition, so a child that was since orphaned or handed over makes the pass
 * start again, and then it reads.
 */
interface Memory {
  /** By `objectKey`. */
  versions: Record<string, [uid: string, resourceVersion: string]>;
  /** During teardown, the parent's version at which all other children were absent. A late create changes it. */
  othersAbsentAt?: string;
}

const MAX_PARENTS = 20_000;
const memories = new WeakMap<ClusterReader, Map<string, Memory>>();

function memoriesOf({ runtime }: Pass): Map<string, Memory> {
  const all = memories.get(runtime.reader) ?? new Map<string, Memory>();
  memories.set(runtime.reader, all);
  return all;
}

/** Only owned children qualify, since only their versions would show an orphan deletion. */
export function rememberChildren(pass: Pass, children: KubeObject[]): void {
  const { marker, parent } = pass;
  const all = memoriesOf(pass);
  all.delete(markKey(marker));
  const plain = (child: KubeObject): boolean =>
    isChildOf(child, marker) &&
    isOwnedBy(child, marker) &&
    !isDeleting(child) &&
    !isWitness(refTo(child), marker) &&
    !markOf(child.metadata, marker)?.shared;
  if (!pass.runtime.writer || !pass.hasFinalizer || !children.every(plain)) return;
  const versions = children.map((child) => [
    objectKey(refTo(child)),
    [child.metadata.uid, child.metadata.resourceVersion],
  ]);
  const othersAbsentAt = isDeleting(parent) ? parent.metadata.resourceVersion : undefined;
  all.set(markKey(marker), { versions: Object.fromEntries(versions), othersAbsentAt });
  if (all.size > MAX_PARENTS) all.delete(all.keys().next().value ?? "");
}

/** The children that exist, if memory and watcher agree on them. A memory is good for one attempt. */
export function recallChildren(pass: Pass, known: Known): KubeObject[] | undefined {
  const { marker, observed, fn, runtime } = pass;
  const memory = memoriesOf(pass).get(markKey(marker));
  memoriesOf(pass).delete(markKey(marker));
  if (!memory || !runtime.writer || known.rebuilt || known.guarded.length > 0 || fn.whileDeleting) return undefined;
  const children = known.children.flatMap(({ apiVersion, kind, namespace, name }): KubeObject[] => {
    const [uid, resourceVersion] = memory.versions[objectKey({ apiVersion, kind, namespace, name })] ?? [];
    if (!uid || !resourceVersion) return [];
    const ownerReferences = [ownerReferenceTo(marker.parent, false)];
    return [{ apiVersion, kind, metadata: { namespace, name, uid, resourceVersion, ownerReferences } }];
  });
  const accounted =
    children.length === known.children.length || memory.othersAbsentAt === observed.metadata.resourceVersion;
  return accounted && pass.hasFinalizer && pass.hints.marked === children.length ? children : undefined;
}
