import { describeRef, type KubeObject, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import { matchesSelector } from "../../shared/kube/selector.ts";
import {
  inventoryOf,
  isWitness,
  marksOn,
  progressOf,
  type StageRecord,
  wasOrphaned,
} from "../../shared/stored/index.ts";
import type { Claim } from "./claims.ts";
import type { Survey } from "./survey.ts";

/** One consequence of a parent's going without its teardown. */
export interface Leftover {
  type: "cleanup" | "stays" | "unordered" | "finalizer" | "unknown";
  message: string;
  object?: ObjectRef;
  stage?: string;
}

/** The garbage collector takes these off by itself. */
const CASCADE_FINALIZERS = ["foregroundDeletion", "orphan"];

/** `parent` is undefined once it is gone. `removed` are the finalizers that the release takes off, anywhere. */
export function leftoversOf(
  { uid, parent, claims }: { uid: string; parent?: KubeObject; claims: Claim[] },
  survey: Survey,
  removed: ReadonlySet<string>,
): Leftover[] {
  const marksOf = (object: KubeObject) => marksOn(object.metadata).filter((mark) => mark.parent.uid === uid);
  const records = claims.flatMap(({ function: name }) => (parent && name ? [recordsOf(parent, name)] : []));
  const orphaning =
    parent?.metadata.finalizers?.includes("orphan") ||
    records.some(({ progress }) => progress.orphaned) ||
    survey.relativesOf(uid).some((object) => marksOf(object).some((mark) => wasOrphaned(object, mark)));
  const leftovers: Leftover[] = [];

  if (parent && claims.length > 0 && (records.length < claims.length || records.some(({ inventory }) => !inventory))) {
    const message = "its inventory is missing or was edited, so cleanups and members without a mark cannot be listed";
    leftovers.push({ type: "unknown", message });
  }
  /** Each object, and whether it is only a candidate that the function's code would have to confirm. */
  const members = new Map<KubeObject, boolean>();
  for (const { inventory, progress } of records) {
    for (const stage of inventory?.stages ?? []) {
      if (stage.cleanup && !progress.done?.includes(stage.name)) {
        leftovers.push({ type: "cleanup", stage: stage.name, message: `cleanup ${stage.name} will not run` });
      }
      for (const [object, narrowed] of parent ? membersOf(stage, parent, survey) : []) members.set(object, narrowed);
    }
  }
  for (const object of survey.relativesOf(uid)) {
    const marks = marksOf(object);
    const onlyInput = marks.length > 0 && marks.every(({ child, held }) => !child && !held) && !members.has(object);
    if (onlyInput || marks.some((mark) => isWitness(refTo(object), mark))) continue;
    members.set(object, false);
  }

  const blocking = parent ? [parent] : [];
  for (const [object, unsure] of members) {
    const owners = object.metadata.ownerReferences ?? [];
    const owned = owners.some((owner) => owner.uid === uid);
    // It goes or stays with its own owner.
    if (owners.length > 0 && !owned && marksOf(object).length === 0) continue;
    const ref = refTo(object);
    const doomed = survey.isDoomed(object);
    if (doomed || (owned && owners.length === 1 && !orphaning)) {
      const fate = doomed ? "goes with its namespace" : "is left to the garbage collector";
      const message = `${describeRef(ref)} ${fate}, in no order`;
      leftovers.push({ type: "unordered", object: ref, message });
      blocking.push(object);
    } else {
      const message = `${describeRef(ref)} stays${unsure ? ", if it is a member at all" : ""}`;
      leftovers.push({ type: "stays", object: ref, message });
    }
  }
  for (const object of blocking) {
    const ours = object === parent ? claims.flatMap((claim) => claim.finalizers) : [];
    leftovers.push(...foreignFinalizers(object, new Set([...removed, ...ours])));
  }
  return leftovers;
}

export function foreignFinalizers(object: KubeObject, removed: ReadonlySet<string>): Leftover[] {
  const others = object.metadata.finalizers?.filter((name) => !removed.has(name) && !CASCADE_FINALIZERS.includes(name));
  if (!others?.length) return [];
  const ref = refTo(object);
  return [{ type: "finalizer", object: ref, message: `${describeRef(ref)} still waits for ${others.join(", ")}` }];
}

function recordsOf(parent: KubeObject, name: string) {
  return { inventory: inventoryOf(parent, name), progress: progressOf(parent, name) };
}

/** Those that the stage would have deleted. */
function membersOf({ members = [] }: StageRecord, parent: KubeObject, survey: Survey): [KubeObject, boolean][] {
  return members
    .filter(({ awaited }) => !awaited)
    .flatMap(({ name, selector = {}, narrowed = false, ...kind }) =>
      survey
        .within(kind, scopeOf(refTo(parent)))
        .filter(({ metadata }) => (name ? metadata.name === name : matchesSelector(selector, metadata.labels)))
        .filter(({ metadata }) => metadata.uid !== parent.metadata.uid)
        .map((object): [KubeObject, boolean] => [object, narrowed]),
    );
}

/** A Namespace's members are inside it. */
export function scopeOf({ apiVersion, kind, namespace, name }: ObjectRef): string | undefined {
  return apiVersion === "v1" && kind === "Namespace" ? name : namespace;
}
