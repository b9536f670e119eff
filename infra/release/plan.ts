import type { Write } from "../../shared/engine/index.ts";
import { patchBetween, planUnguard } from "../../shared/engine/index.ts";
import type { JsonObject } from "../../shared/json.ts";
import { isDeleting, type KubeObject, type ObjectRef, objectKey, refTo } from "../../shared/kube/objects.ts";
import { inventoryOf, isWitness, type Mark, marksOn, recordKey, seal } from "../../shared/stored/index.ts";
import { type Claim, isUpstreamName } from "./claims.ts";
import { isDerived } from "./derived.ts";
import type { Grip } from "./grips.ts";
import { type Leftover, leftoversOf } from "./leftovers.ts";
import type { Survey } from "./survey.ts";

/** One change to one object. */
export interface Step {
  object: KubeObject;
  finalizers: string[];
  hold: boolean;
  /** It is unmoor's own witness, and is deleted. */
  witness?: true;
  /** Asked again after each conflict. Undefined when nothing is left to do. */
  write(current: KubeObject): Write | undefined;
  /** Set once it has been tried. `gone` means that the object went, or gave way to another of its name, before that. */
  outcome?: "removed" | "gone" | "failed";
}

/** The release of one object. */
export interface Plan {
  /** Only the uid is known of a parent that is gone and whose marks were erased. */
  object: ObjectRef;
  state: "live" | "deleting" | "gone";
  steps: Step[];
  leftBehind: Leftover[];
  notes: string[];
}

/** Everything of ours that belongs to one parent. */
export interface Mooring {
  ref: ObjectRef & { uid: string };
  parent?: KubeObject;
  claims: Claim[];
  grips: Grip[];
}

const WHY = "released";

/** The finalizer goes after the holds, so that an interrupted release still has its parent to be repeated on. */
export function planParent({ ref, parent, claims, grips }: Mooring, survey: Survey): Plan {
  const finalizers = [...new Set(claims.flatMap((claim) => claim.finalizers))];
  const steps = grips
    .map(gripStep)
    .sort((a, b) => objectKey(refTo(a.object)).localeCompare(objectKey(refTo(b.object))));
  if (parent && finalizers.length > 0) {
    steps.push({ object: parent, finalizers, hold: false, write: (current) => planUnclaim(current, claims) });
  }
  const needs = new Set(grips.flatMap((grip) => grip.finalizer ?? []));
  const state = parent ? (isDeleting(parent) || survey.isDoomed(parent) ? "deleting" : "live") : "gone";
  return {
    object: ref,
    state,
    steps,
    leftBehind: steps.length > 0 ? leftoversOf({ uid: ref.uid, parent, claims }, survey, needs) : [],
    notes: finalizers.filter(isUpstreamName).map((name) => upstreamNote(name, state)),
  };
}

export function gripStep({ object, marker, hold, finalizer }: Grip): Step {
  const finalizers = finalizer ? [finalizer] : [];
  return { object, finalizers, hold, write: (current) => planUnguard(current, marker, WHY)[0] };
}

/** To follow the finalizer: without its witness, a parent that still had one would take orphaning for a teardown. */
export function witnessSteps(
  uid: string,
  survey: Survey,
  wanted: (mark: Mark, witness: KubeObject) => boolean,
): Step[] {
  const isOurs = (object: KubeObject): boolean =>
    marksOn(object.metadata).some(
      (mark) => mark.parent.uid === uid && isWitness(refTo(object), mark) && wanted(mark, object),
    );
  const write = (object: KubeObject): Write | undefined =>
    isOurs(object) && !isDeleting(object) ? { verb: "delete", object, why: WHY } : undefined;
  return survey
    .relativesOf(uid)
    .filter(write)
    .map((object) => ({ object, finalizers: [], hold: false, witness: true, write }));
}

/** The records must stop naming the finalizer, or one that upstream's controller adds later would pass for ours. */
function planUnclaim(object: KubeObject, claims: Claim[]): Write | undefined {
  const { annotations = {}, finalizers = [] } = object.metadata;
  const records: Record<string, string | undefined> = { ...annotations };
  for (const name of claims.flatMap((claim) => claim.function ?? [])) {
    // A derived function has no children to take up again, and its object belongs to something else.
    const inventory = isDerived(name) ? undefined : inventoryOf(object, name);
    records[recordKey("inventory", name)] = inventory && seal(object, { ...inventory, finalizer: undefined });
    records[recordKey("teardown", name)] = undefined;
    records[recordKey("conditions", name)] = undefined;
  }
  const kept = finalizers.filter((name) => !claims.some((claim) => claim.finalizers.includes(name)));
  const after = { annotations: records, finalizers: kept };
  const metadata = patchBetween({ annotations, finalizers }, after) as JsonObject | undefined;
  return metadata && { verb: "patch", object, patch: { metadata }, why: WHY };
}

function upstreamNote(finalizer: string, state: Plan["state"]): string {
  const effect = state === "deleting" ? "its teardown is skipped too" : "it puts the finalizer back";
  return `unmoor manages this object under another controller's finalizer, ${finalizer}; if that controller also runs, ${effect}`;
}
