import { kindKey, kindOf, type ObjectMeta } from "../../../shared/kube/objects.ts";
import { HOLD_LABEL, isUnmoorKey, type Mark, markKey } from "../../../shared/stored/index.ts";
import type { Parent, WatchedFunction } from "./parent.ts";

/** How one object is bound to one parent. */
export interface Tie {
  parent: Parent;
  marked: boolean;
  holding: boolean;
  unreported: boolean;
}

function isParentKind(fn: WatchedFunction, ref: { apiVersion: string; kind: string }): boolean {
  return kindKey(kindOf(ref)) === kindKey(fn.resource);
}

export function isMarkOf(fn: WatchedFunction, mark: Mark): boolean {
  return mark.function === fn.name && isParentKind(fn, mark.parent);
}

export function tiesOf(
  fn: WatchedFunction,
  metadata: ObjectMeta,
  marks: Mark[],
  parentFor: (ref: Pick<Parent, "uid" | "namespace" | "name">) => Parent,
): Tie[] {
  const own = marks.filter((mark) => isMarkOf(fn, mark));
  // Most owners of a derived function's kind are none of its objects, and it has no children to be woken by.
  const owners = (fn.derived ? [] : (metadata.ownerReferences ?? [])).filter(
    (owner) => isParentKind(fn, owner) && !own.some(({ parent }) => parent.uid === owner.uid),
  );
  return [
    ...own.map(({ parent, held, needed, child, stray, shared, witness }) => ({
      parent: parentFor(parent),
      marked: true,
      holding: Boolean(held || needed || (!stray && (shared || (witness && !metadata.ownerReferences?.length)))),
      unreported: Boolean(child && !stray),
    })),
    ...owners.map(({ uid, name }) => ({
      parent: parentFor({ uid, name, namespace: metadata.namespace }),
      marked: false,
      holding: false,
      unreported: false,
    })),
  ];
}

/** Whether all its marks and owners are those of these ties. It goes by the marks' keys, which saves parsing them. */
export function namesOnly({ labels = {}, ownerReferences = [] }: ObjectMeta, ties: Tie[] = []): boolean {
  const keys = Object.keys(labels).filter((key) => isUnmoorKey(key) && key !== HOLD_LABEL);
  const marking = ties.filter(({ marked }) => marked).map(({ parent }) => ({ function: parent.fn.name, parent }));
  return (
    keys.every((key) => marking.some((marker) => markKey(marker) === key)) &&
    ownerReferences.every(({ uid }) => ties.some(({ parent }) => parent.uid === uid))
  );
}

export function count({ parent, marked, holding, unreported }: Tie, step: 1 | -1): void {
  parent.tied += step;
  if (marked) parent.marked += step;
  if (holding) parent.holding += step;
  if (unreported) parent.unreported += step;
}
