import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { describeRef, isDeleting, type KubeObject, refTo } from "../../shared/kube/objects.ts";
import { isSameFunction, isUnmoorKey, marksOn } from "../../shared/stored/index.ts";
import {
  functionsManaging,
  guardsOf,
  guardsOn,
  isOfFunction,
  type ManagingFunction,
  type Snapshot,
  wasSetByUs,
} from "../inspect/index.ts";
import { withDerived } from "./derived.ts";
import { planParent, type ReleasePlan, type ReleaseTarget, witnessRemovals } from "./plan.ts";

/** The release of every object of the functions named, and of those that they derive. */
export function planAll(
  snapshot: Snapshot,
  given: readonly string[],
  functions: readonly FunctionDefinition[],
): ReleasePlan[] {
  const names = withDerived(snapshot, given, functions);
  const parents = new Map<string, ReleaseTarget["ref"]>();
  for (const object of snapshot.objects.values()) {
    for (const { parent } of [...marksOn(object.metadata), ...guardsOn(snapshot, object).map(({ marker }) => marker)]) {
      if (parent.name || !parents.has(parent.uid)) parents.set(parent.uid, parent);
    }
  }
  for (const [uid, object] of snapshot.objects) {
    if (object.metadata.finalizers?.length || parents.has(uid)) parents.set(uid, { ...refTo(object), uid });
  }

  const plans = [...parents.values()].map((ref) => {
    const parent = snapshot.objects.get(ref.uid);
    const guards = guardsOf(snapshot, ref.uid).filter(({ marker }) => names.some((n) => isOfFunction(marker, n)));
    const managing = (parent ? functionsManaging(parent, functions, guards) : []).filter((fn) =>
      names.some((name) => fn.name && isSameFunction(fn.name, name)),
    );
    const shared = parent ? managing.filter((fn) => mayBeUpstreams(parent, fn, snapshot)) : [];
    const plan = planParent({ ref, parent, managing: managing.filter((fn) => !shared.includes(fn)), guards }, snapshot);
    for (const name of shared.flatMap((fn) => fn.finalizers)) {
      plan.notes.push(
        `${name} stays: unmoor did not set it, and the controller that did may be at work; "unmoor release" removes it`,
      );
    }
    const witnesses = witnessRemovals(ref.uid, snapshot, (mark) => names.includes(mark.function));
    if (shared.length === 0) plan.removals.push(...witnesses);
    return plan;
  });
  return plans
    .filter(({ removals, notes }) => removals.length + notes.length > 0)
    .sort((a, b) => describeRef(a.object).localeCompare(describeRef(b.object)));
}

/** Upstream's controller puts its finalizer back on a live object. On a deleted one, its teardown would be lost. */
function mayBeUpstreams(parent: KubeObject, { finalizers }: ManagingFunction, snapshot: Snapshot): boolean {
  return Boolean(isDeleting(parent) || snapshot.terminatingNamespace(parent)) && !wereSetByUs(parent, finalizers);
}

export function wereSetByUs(object: KubeObject, finalizers: string[]): boolean {
  return finalizers.every((name) => isUnmoorKey(name) || wasSetByUs(object, name));
}
