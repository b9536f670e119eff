// Protection is all that has to be in place while a parent is alive for its teardown to work later:
//
//   the finalizer   keeps the parent until its teardown is over
//   the inventory   lists what the parent has marked
//   the witness     shows afterwards whether the deletion was an orphan deletion
//   the guards      are holds on the members of later stages, and finalizers on needed inputs
//
// Start at `protect`, which writes the first three.

import { isDeleting, type KubeObject, objectKey, refTo } from "../../kube/objects.ts";
import { type Entry, entryFor, witnessFor } from "../../stored/index.ts";
import type { Pass } from "../context.ts";
import { applyChildren } from "../converge/apply.ts";
import type { Protection } from "./observe.ts";
import { observeInventory } from "./observe-inventory.ts";
import { type Guard, planGuard } from "./plan-guards.ts";
import { needsWitness, planFallbackInventory, planInventory } from "./plan-inventory.ts";

/** The witness comes before the finalizer, because a teardown without one could delete what was meant to stay. */
export async function protect(pass: Pass, protection: Protection, children: Entry[], guarded: Entry[]): Promise<void> {
  const { stages } = protection;
  const needed = needsWitness(pass.marker, stages, children);
  if (needed) protection.witness ??= await applyWitness(pass);
  const witness = needed ? [entryFor(witnessFor(pass.marker))] : [];
  await pass.actor.run(planInventory(pass, stages, [...children, ...witness], guarded));
}

/** Stages that cannot be worked out are work all the same, so a deletion has to wait. Earlier guards stay as they are. */
export async function protectAfterFailure(pass: Pass): Promise<void> {
  const { guarded } = await observeInventory(pass);
  await applyWitness(pass);
  await pass.actor.run(planFallbackInventory(pass, entryFor(witnessFor(pass.marker)), guarded));
}

async function applyWitness(pass: Pass): Promise<KubeObject | undefined> {
  const manifest = witnessFor(pass.marker);
  const existing = await pass.reads.findAll([refTo(manifest)]);
  const { children, failures } = await applyChildren(pass, [{ manifest }], existing, { all: "", foreign: "" });
  if (!failures[0]) return children[0];
  throw new Error(`without its witness, an orphan deletion could not be told from others: ${failures[0].message}`);
}

/** Puts the guards on, and takes them off the objects that only `recorded` still lists. */
export async function applyGuards(
  pass: Pass,
  guards: Guard[],
  recorded: Entry[],
  children: KubeObject[],
): Promise<void> {
  const guarded = new Set(guards.map(({ object }) => objectKey(refTo(object))));
  const former = recorded.filter((entry) => !guarded.has(objectKey(entry)));
  const lapsed = await pass.reads.findAll(former, { metadataOnly: true });
  // A guarded object may also be a child, which this pass may have rewritten or replaced.
  const childAt = new Map(children.map((child) => [objectKey(refTo(child)), child]));
  for (const guard of [...guards, ...lapsed.map((object): Guard => ({ object }))]) {
    const object = pass.latest(childAt.get(objectKey(refTo(guard.object))) ?? guard.object);
    const { namespace } = object.metadata;
    // The watcher's hint may be older than the deletion that has just been seen, so the namespace is read.
    const terminating = Boolean(
      guard.need && isDeleting(object) && namespace && (await pass.reads.isTerminating(namespace)),
    );
    await pass.actor.run(planGuard(pass, { ...guard, object }, terminating));
  }
}
