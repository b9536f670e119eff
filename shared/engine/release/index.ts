// Letting go without a teardown. A hold or a finalizer that nothing will ever remove would leave its object stuck, so
// each way in which a parent can stop having a teardown has a function here. None deletes an object of the user's.
import type { FunctionDefinition } from "../../definition/function.ts";
import type { Unsupported } from "../../definition/outcome.ts";
import { EventType } from "../../events/protocol.ts";
import { hasStatus } from "../../kube/errors.ts";
import { describeRef, isDeleting, type KubeObject } from "../../kube/objects.ts";
import { carries, type Entry, inventoryOf, type Marker } from "../../stored/index.ts";
import type { Actor } from "../act.ts";
import type { Pass, Verdict } from "../context.ts";
import type { Invocation } from "../invocation.ts";
import { planUnguard } from "../plan-common.ts";
import { findMarked, type KnownObjects, observeInventory } from "../protect/observe-inventory.ts";
import type { Reads } from "../reads.ts";
import { writeStatus } from "../status/index.ts";
import { wayOut } from "../status/plan-conditions.ts";
import { observeDeclared, observeMembers } from "../teardown/observe.ts";
import { planLateCreates, planOrphanRecord, planOrphans, planStrays, planUncovered } from "./plan.ts";

const METADATA = { metadataOnly: true };

/** Lets go of whatever is still held or needed, of which the garbage collector may then dispose. */
export async function unguard(pass: Pass, entries: Entry[], why: string): Promise<void> {
  const objects = pass.remaining(await pass.reads.findAll(entries, METADATA));
  await pass.actor.run(objects.flatMap((object) => planUnguard(object, pass.marker, why)));
}

/** The parent was deleted with `--cascade=orphan`. */
export async function releaseOrphans(pass: Pass, known: KnownObjects): Promise<void> {
  const members = pass.hasFinalizer ? await observeAllMembers(pass, known) : [];
  await pass.actor.run(planOrphanRecord(pass));
  const marked = await pass.reads.findAll([...known.children, ...known.guarded], METADATA);
  await pass.actor.run(planOrphans(pass.remaining([...members, ...marked]), pass.marker));
}

/** A member may have been linked just as the deletion began. An orphan deletion must end even if they cannot be found. */
async function observeAllMembers(pass: Pass, known: KnownObjects): Promise<KubeObject[]> {
  try {
    const { stages } = await observeDeclared(pass, known.guarded);
    const members = await observeMembers(
      pass,
      stages.flatMap((stage) => stage.members),
    );
    return members.map(({ object }) => object);
  } catch (error) {
    pass.invocation.log.debug("cannot list the members of an orphaned object", { error });
    return [];
  }
}

/** The function's `skip` leaves the object to somebody else, finalizer included. */
export async function releaseSkipped(pass: Pass, why: Unsupported | undefined): Promise<Verdict> {
  const { children = [], guarded = [], finalizer } = inventoryOf(pass.observed, pass.fn.name) ?? {};
  await unguard(pass, [...children, ...guarded], "its parent is left alone");
  const unsupported = why ? [why] : [];
  // This is not a Deleting condition, since whoever the object is left to may be writing that.
  if (finalizer && pass.hasFinalizer && isDeleting(pass.observed)) {
    const message = `${finalizer} was added before this object came to be left alone, and stays. ${wayOut(pass)}`;
    unsupported.push({ field: "metadata.finalizers", message });
  }
  if (unsupported.length > 0) await writeStatus(pass, { skipped: true, unsupported });
  return { type: EventType.reconcileCompleted, reason: "Skipped", message: why && `${why.field}: ${why.message}` };
}

/** The function's selector does not match the object, or no longer. */
export async function releaseUncovered(pass: Pass): Promise<Verdict> {
  const { fn, observed, hints, traits } = pass;
  const releases = !traits.coverage?.frozen && (carries(observed.metadata, fn) || Boolean(hints.marked));
  if (releases) {
    const { children, guarded, undeclared } = await observeInventory(pass);
    const marked = await pass.reads.findAll([...undeclared, ...guarded, ...children], METADATA);
    await pass.actor.run(planUncovered(pass, marked));
  }
  const message = `${traits.coverage?.source} does not cover it`;
  return { type: EventType.reconcileCompleted, reason: releases ? "Released" : "NotCovered", message };
}

/** A new version of a function may drop a kind, and with it the rights to that kind, while objects of it are held. */
export async function releaseUndeclared(pass: Pass, { undeclared }: KnownObjects): Promise<void> {
  // An invalid source cannot say what it declares.
  if (pass.traits.coverage?.frozen) return;
  for (const entry of undeclared) {
    await unguard(pass, [entry], "its kind is no longer declared").catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      pass.invocation.log.warn("cannot release an object whose kind is no longer declared", {
        left: describeRef(entry),
      });
    });
  }
}

/** The parent has vanished without a teardown, as when somebody took its finalizer off. */
export async function releaseStrays(
  fn: FunctionDefinition,
  parent: Marker["parent"],
  reads: Reads,
  actor: Actor,
): Promise<void> {
  const marker = { function: fn.name, parent };
  await actor.run(planStrays(await findMarked(fn, marker, reads.cluster), marker));
}

/** An earlier attempt made children, and then learnt that the parent had changed. `pass` is undefined if it is gone. */
export async function settleLateCreates(invocation: Invocation, actor: Actor, pass: Pass | undefined): Promise<void> {
  const writes = planLateCreates(pass, invocation.unconfirmed);
  await actor.run(writes);
  if (writes.length > 0) invocation.unconfirmed = [];
}
