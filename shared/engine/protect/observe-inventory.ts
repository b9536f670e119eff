// Finds what a parent has marked: from its inventory, or by a search where that cannot be trusted.
import type { FunctionDefinition } from "../../definition/function.ts";
import { isAmong } from "../../definition/kinds.ts";
import { type ClusterReader, FIELD_MANAGER } from "../../kube/client.ts";
import { KindNotServedError } from "../../kube/errors.ts";
import {
  isDeleting,
  type KindRef,
  type KubeObject,
  kindKey,
  kindOf,
  type ObjectRef,
  objectKey,
  refTo,
} from "../../kube/objects.ts";
import { type Entry, entryFor, type Inventory, inventoryOf, uniqueEntries } from "../../stored/inventory.ts";
import { markKey } from "../../stored/keys.ts";
import { type Marker, markOf } from "../../stored/mark.ts";
import { isWitness, witnessFor } from "../../stored/witness.ts";
import type { ObserveContext, PlanContext } from "../context.ts";
import { unlessForbidden } from "../reads.ts";

export interface KnownObjects extends Pick<Inventory, "children" | "guarded"> {
  /** They were found by their marks, so a child that has lost its mark may exist besides. */
  rebuilt: boolean;
  /** Entries of kinds that the function does not declare, or no longer. They are never deleted. */
  undeclared: Entry[];
}

/** An inventory that is missing, edited or short of what the watcher has counted is rebuilt. */
export async function observeInventory(context: ObserveContext): Promise<KnownObjects> {
  const { observed, fn, marker, hints, reads } = context;
  const stored = inventoryOf(observed, fn.name);
  const mayBeChild = (ref: ObjectRef): boolean => isAmong(fn.owns, kindOf(ref)) || isWitness(ref, marker);
  const mayBeGuarded = (ref: ObjectRef): boolean => isAmong([...fn.owns, ...fn.manages, ...fn.reads], kindOf(ref));
  const children = stored?.children.filter(mayBeChild) ?? [];
  const guarded = stored?.guarded.filter(mayBeGuarded) ?? [];
  const undeclared = [
    ...(stored?.children.filter((entry) => !mayBeChild(entry)) ?? []),
    ...(stored?.guarded.filter((entry) => !mayBeGuarded(entry)) ?? []),
  ];
  const complete = (hints.marked ?? 0) <= children.length + guarded.length;
  if (complete && (stored || isJustCreated(context))) return { children, guarded, undeclared, rebuilt: false };

  const found = await findMarked(fn, marker, reads.cluster, isNewToUs(context) ? [] : undefined);
  const isChild = (object: KubeObject): boolean =>
    Boolean(markOf(object.metadata, marker)?.child) && mayBeChild(refTo(object));
  const isGuarded = (object: KubeObject): boolean =>
    !isChild(object) || (object.metadata.finalizers?.includes(markKey(marker)) ?? false);
  return {
    children: uniqueEntries([...found.filter(isChild).map(entryFor), ...children]),
    guarded: uniqueEntries([...found.filter(isGuarded).map(entryFor), ...guarded]),
    undeclared,
    rebuilt: true,
  };
}

function isJustCreated({ observed, hasFinalizer }: PlanContext): boolean {
  return (observed.metadata.generation ?? 1) === 1 && !observed.status && !hasFinalizer && !isDeleting(observed);
}

/**
 * Neither the object nor the watcher shows any work of ours. A list costs the server as much as there are objects of
 * the kind, so taking over from another operator would otherwise take time in the square of their number.
 */
function isNewToUs({ observed, hints, hasFinalizer }: PlanContext): boolean {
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
  const lists = await Promise.all([...kinds.values()].map((kind) => listMarked(kind, marker, reader)));
  const mayHaveWitness = fn.teardown || fn.owns.length > 0;
  const witness =
    mayHaveWitness && (await unlessForbidden(reader.get(refTo(witnessFor(marker)), { metadataOnly: true })));
  const found = new Map(
    [...lists.flat(), ...(witness ? [witness] : [])].map((object) => [object.metadata.uid, object]),
  );
  return [...found.values()].filter((object) => {
    const mark = markOf(object.metadata, marker);
    // An event may pair a live parent's uid with a name that does not exist.
    return mark && objectKey(mark.parent) === objectKey(marker.parent);
  });
}

/** Looks everywhere, or else in the parent's namespace. What the function may not list, it can hardly have marked. */
async function listMarked(kind: KindRef, marker: Marker, reader: ClusterReader): Promise<KubeObject[]> {
  const selector = { matchExpressions: [{ key: markKey(marker), operator: "Exists" as const }] };
  const listIn = (namespace?: string): Promise<KubeObject[] | undefined> =>
    unlessForbidden(reader.list(kind, { namespace, selector, metadataOnly: true }));
  const { namespace } = marker.parent;
  try {
    return (await listIn()) ?? (namespace ? await listIn(namespace) : undefined) ?? [];
  } catch (error) {
    if (error instanceof KindNotServedError) return [];
    throw error;
  }
}
