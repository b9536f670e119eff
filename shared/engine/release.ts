import type { FunctionDefinition } from "../definition/function.ts";
import type { WriteRecord } from "../events/protocol.ts";
import { hasStatus } from "../kube/errors.ts";
import { describeRef, isDeleting, type KubeObject, objectKey, refTo } from "../kube/objects.ts";
import {
  appliedBy,
  canOwn,
  type Entry,
  isWitness,
  type Marker,
  managerOf,
  markOf,
  recordKey,
  seal,
  wasOrphaned,
} from "../stored/index.ts";
import { planTie, planUnguard } from "./marking.ts";
import { notify } from "./notify.ts";
import type { Pass, Runtime } from "./pass.ts";
import { findMarked, type Known } from "./rebuild.ts";
import { predict, recordOf, send, type Write } from "./writes.ts";

/** The metadata of those entries that exist. */
export async function readEntries(pass: Pass, entries: Entry[]): Promise<KubeObject[]> {
  const unique = [...new Map(entries.map((entry) => [objectKey(entry), entry])).values()];
  const objects = await Promise.all(unique.map((entry) => pass.observer.find(entry, { metadataOnly: true })));
  return objects.filter((object) => object !== undefined);
}

/** Takes every mark off and deletes nothing of the user's. `members` may have been linked just as deletion began. */
export async function orphan(pass: Pass, known: Known, members: KubeObject[]): Promise<void> {
  const { fn, marker } = pass;
  if (pass.hasFinalizer) {
    // The marks are the evidence. Without this record, a crash halfway would turn the rest into a teardown.
    const annotations = { [recordKey("teardown", fn.name)]: seal(pass.parent, { orphaned: true }) };
    await pass.writeMetadata({ annotations }, "orphan deletion");
  }
  const objects = [...members, ...(await readEntries(pass, [...known.children, ...known.guarded]))];
  for (const object of new Map(objects.map((each) => [each.metadata.uid, each])).values()) {
    const write = planOrphan(object, marker);
    if (write) await pass.write(write);
  }
}

function planOrphan(object: KubeObject, marker: Marker): Write | undefined {
  const why = "orphan deletion";
  const ourWitness = isWitness(refTo(object), marker) && markOf(object.metadata, marker);
  return ourWitness ? { verb: "delete", object, why } : planTie(object, marker, { disown: true }, why);
}

/** Lets go of whatever is still held or needed, of which the garbage collector may then dispose. */
export async function unguard(pass: Pass, entries: Entry[], why: string): Promise<void> {
  for (const object of await readEntries(pass, entries)) {
    const write = planUnguard(pass.latest(object), pass.marker, why);
    if (write) await pass.write(write);
  }
}

/** A new version of a function may drop a kind, and with it the rights to that kind, while objects of it are held. */
export async function releaseUndeclared(pass: Pass, { undeclared }: Known): Promise<void> {
  // An invalid source cannot say what it declares.
  if (pass.fn.derived?.fault) return;
  for (const entry of undeclared) {
    await unguard(pass, [entry], "its kind is no longer declared").catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      pass.runtime.log.warn("cannot release an object whose kind is no longer declared", { left: describeRef(entry) });
    });
  }
}

/** Releases what a parent left behind when it vanished without a teardown, and says so. It deletes no child. */
export async function releaseStrays(fn: FunctionDefinition, marker: Marker, runtime: Runtime): Promise<WriteRecord[]> {
  const objects = await findMarked(fn, marker, runtime.reader);
  // A restored child may lack its owner too, but then it lacks our field manager, and keeps its mark to be adopted by.
  const orphaned = objects.some((object) => wasOrphaned(object, marker) && appliedBy(object, managerOf(marker)));
  const records: WriteRecord[] = [];
  for (const object of objects) {
    // A shared child has its other parents, or else the garbage collector.
    const quiet = orphaned || (markOf(object.metadata, marker)?.shared && canOwn(marker.parent, refTo(object)));
    const write = orphaned
      ? planOrphan(object, marker)
      : quiet
        ? planTie(object, marker, {}, "its parent is gone")
        : planStray(object, marker);
    if (!write) continue;
    records.push(recordOf(write, runtime.writer ? await send(runtime.writer, write) : predict(write, new Date())));
    if (quiet) continue;
    const message = `${describeRef(marker.parent)} vanished without a teardown, so this object was released from it`;
    runtime.log.warn("released an object whose parent vanished", { stray: describeRef(refTo(object)) });
    await notify(runtime, marker, refTo(object), { warning: true, reason: "ParentVanished", message });
  }
  return records;
}

function planStray(object: KubeObject, marker: Marker): Write | undefined {
  const { child, held } = markOf(object.metadata, marker) ?? {};
  const collected = isDeleting(object) || object.metadata.ownerReferences?.some(({ uid }) => uid === marker.parent.uid);
  // A child that the garbage collector is free to take, and will, is no stray.
  return planUnguard(object, marker, "its parent vanished", child && !held && collected ? undefined : true);
}
