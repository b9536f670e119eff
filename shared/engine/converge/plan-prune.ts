// The removal of children that a live parent no longer wants.
import type { Outcome } from "../../definition/outcome.ts";
import type { Stage } from "../../definition/stages.ts";
import { type KubeObject, type ObjectRef, objectKey, refTo } from "../../kube/objects.ts";
import { isWitness } from "../../stored/index.ts";
import type { PlanContext } from "../context.ts";
import { planRemoval } from "../plan-common.ts";
import { needsWitness } from "../protect/plan-inventory.ts";
import type { Write } from "../steps.ts";
import type { WantedChild } from "./plan-child.ts";

const WHY = "no longer wanted";

/** An outcome without `children` says nothing about them, so none is removed. */
export function planPrune(
  { marker }: PlanContext,
  children: KubeObject[],
  wanted: WantedChild[],
  outcome: Outcome<unknown>,
): Write[] {
  if (!outcome.children) return [];
  const keys = new Set(wanted.map(({ manifest }) => objectKey(refTo(manifest))));
  return children
    .filter((child) => !keys.has(objectKey(refTo(child))) && !isWitness(refTo(child), marker))
    .filter((child) => !outcome.keep?.(structuredClone(child)))
    .flatMap((child) => planRemoval(child, marker, WHY));
}

/** `listed` are the children that remain or are wanted after `planPrune`, which may have ended the need for a witness. */
export function planPruneWitness(
  { marker }: PlanContext,
  children: KubeObject[],
  stages: Stage[],
  listed: ObjectRef[],
): Write[] {
  const witness = children.find((child) => isWitness(refTo(child), marker));
  return witness && !needsWitness(marker, stages, listed) ? planRemoval(witness, marker, WHY) : [];
}
