import type { FunctionDefinition } from "../definition/function.ts";
import { isAmong } from "../definition/kinds.ts";
import { type ClusterReader, FIELD_MANAGER } from "../kube/client.ts";
import { hasStatus, KindNotServedError } from "../kube/errors.ts";
import { isDeleting, type KindRef, type KubeObject, kindKey, kindOf, objectKey, refTo } from "../kube/objects.ts";
import {
  type Entry,
  entryFor,
  type Inventory,
  inventoryOf,
  isWitness,
  type Marker,
  markKey,
  markOf,
  uniqueEntries,
  witnessFor,
} from "../stored/index.ts";
import type { Pass } from "./pass.ts";

export interface Known extends Pick<Inventory, "children" | "guarded"> {
  /** It was put together from the marks in the cluster, so children that it does not list may well exist. */
  rebuilt: boolean;
  /** Entries of kinds that the function does not declare, or no longer. They are never deleted. */
  undeclared: Entry[];
}

/** The parent's inventory. One that is missing, edited or short of what the watcher has seen is rebuilt. */
export async function loadInventory(pass: Pass): Promise<Known> {
  const { observed, fn, marker, hints } = pass;
  const stored = inventoryOf(observed, fn.name);
  const children = (stored?.children ?? []).filter(
    (entry) => isAmong(fn.owns, kindOf(entry)) || isWitness(entry, marker),
  );
  const guarded = (stored?.guarded ?? []).filter((entry) =>
    isAmong([...fn.owns, ...fn.manages, ...fn.reads], kindOf(entry)),
  );
  const declared = new Set([...children, ...guarded]);
  const undeclared = [...(stored?.children ?? []), ...(stored?.guarded ?? [])].filter((entry) => !declared.has(entry));
  const untouched = (observed.metadata.generation ?? 1) === 1 && !observed.status && !pass.hasFinalizer;
  const complete = (hints.marked ?? 0) <= children.length + guarded.length;
  if (complete && (stored || (untouched && !isDeleting(observed))))
    return { children, guarded, undeclared, rebuilt: false };

  const found = await findMarked(fn, marker, pass.runtime.reader, isNewToUs(pass) ? [] : undefined);
  const entries = (known: Entry[], wanted: (object: KubeObject) => boolean): Entry[] =>
    uniqueEntries([...found.filter(wanted).map(entryFor), ...known]);
  const isChild = (object: KubeObject): boolean =>
    Boolean(markOf(object.metadata, marker)?.child) &&
    (isAmong(fn.owns, kindOf(object)) || isWitness(refTo(object), marker));
  const isGuarded = (object: KubeObject): boolean =>
    !isChild(object) || (object.metadata.finalizers?.includes(markKey(marker)) ?? false);
  return { children: entries(children, isChild), guarded: entries(guarded, isGuarded), undeclared, rebuilt: true };
}

/**
 * Neither the object nor the watcher shows any work of ours. A list costs the server as much as there are objects of
 * the kind, so taking over from another operator would otherwise take time in the square of their number.
 */
function isNewToUs({ observed, hints, hasFinalizer }: Pass): boolean {
  const written = observed.metadata.managedFields?.some(({ manager }) => manager === FIELD_MANAGER) ?? true;
  return hints.marked === 0 && !hasFinalizer && !written;
}

/** The metadata of everything that carries one parent's mark. It lists each declared kind, so it is for rare cases. */
export async function findMarked(
  fn: FunctionDefinition,
  marker: Marker,
  reader: ClusterReader,
  declared: KindRef[] = [...fn.owns, ...fn.manages, ...(fn.needs ? fn.reads : [])],
): Promise<KubeObject[]> {
  const expanded = await Promise.all(declared.map((kind) => (kind.kind === "*" ? reader.kindsIn(kind.group) : [kind])));
  const kinds = new Map<string, KindRef>(expanded.flat().map((kind) => [kindKey(kind), kind]));
  const selector = { matchExpressions: [{ key: markKey(marker), operator: "Exists" as const }] };
  const list = (kind: KindRef, namespace?: string): Promise<KubeObject[]> =>
    reader.list(kind, { namespace, selector, metadataOnly: true }).catch((error: unknown) => {
      if (error instanceof KindNotServedError) return [];
      if (!hasStatus(error, 403)) throw error;
      // What the function may not list anywhere, it can hardly have marked.
      return namespace || !marker.parent.namespace ? [] : list(kind, marker.parent.namespace);
    });
  const lists = await Promise.all([...kinds.values()].map((kind) => list(kind)));
  const witness = fn.teardown || fn.owns.length > 0 ? await findWitness(marker, reader) : undefined;
  const found = new Map(
    [...lists.flat(), ...(witness ? [witness] : [])].map((object) => [object.metadata.uid, object]),
  );
  return [...found.values()].filter((object) => {
    const mark = markOf(object.metadata, marker);
    // An event may pair a live parent's uid with a name that does not exist.
    return mark && objectKey(mark.parent) === objectKey(marker.parent);
  });
}

function findWitness(marker: Marker, reader: ClusterReader): Promise<KubeObject | undefined> {
  return reader.get(refTo(witnessFor(marker)), { metadataOnly: true }).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
    return undefined;
  });
}
