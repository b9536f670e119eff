import type { Derived } from "../definition/derive.ts";
import { EventType } from "../events/protocol.ts";
import { isUnavailable } from "../kube/errors.ts";
import { isDeleting, refTo } from "../kube/objects.ts";
import {
  carries,
  entryFor,
  inventoryOf,
  isSelected,
  isWitness,
  markOf,
  recordKey,
  recordKeys,
  seal,
  witnessFor,
} from "../stored/index.ts";
import { decide } from "./lifecycle.ts";
import { planTie } from "./marking.ts";
import { type Pass, StaleError, type Verdict } from "./pass.ts";
import { loadInventory } from "./rebuild.ts";
import { readEntries } from "./release.ts";
import { ensureWitness } from "./witness.ts";

/** A pass of a derived function, whose objects belong to something else and are its business only while selected. */
export async function decideDerived(pass: Pass, { source, selector, fault }: Derived): Promise<Verdict> {
  const { metadata } = pass.observed;
  if (fault ? !pass.hasFinalizer && !isDeleting(pass.observed) : !isSelected(metadata, selector)) {
    const released = !fault && (carries(metadata, pass.fn) || Boolean(pass.hints.marked));
    if (released) await letGo(pass);
    const message = `${source} does not cover it`;
    return { type: EventType.reconcileCompleted, reason: released ? "Released" : "NotCovered", message };
  }
  try {
    return await decide(pass);
  } catch (error) {
    if (!(error instanceof StaleError) && !isUnavailable(error) && !isDeleting(pass.parent)) await block(pass);
    throw error;
  }
}

/** The finalizer goes last, so that a crash leaves something to come back for. Only the witness is deleted. */
async function letGo(pass: Pass): Promise<void> {
  const { marker, fn } = pass;
  const why = "no longer covered";
  const { children, guarded, undeclared } = await loadInventory(pass);
  for (const object of await readEntries(pass, [...undeclared, ...guarded, ...children])) {
    const witness = isWitness(refTo(object), marker) && markOf(object.metadata, marker);
    const write = witness ? ({ verb: "delete", object, why } as const) : planTie(object, marker, {}, why);
    if (write) await pass.write(write);
  }
  const annotations = Object.fromEntries(recordKeys(fn.name).map((key) => [key, undefined]));
  await pass.writeMetadata({ finalizer: false, annotations }, why);
}

/** Stages that cannot be worked out are work all the same, so deletion has to wait. Earlier guards stay as they are. */
async function block(pass: Pass): Promise<void> {
  const { fn, marker } = pass;
  const known = { ...(await loadInventory(pass)), rebuilt: true };
  await ensureWitness(pass, known);
  const { stages = [], guarded = known.guarded } = inventoryOf(pass.parent, fn.name) ?? {};
  const inventory = { finalizer: fn.finalizer, stages, children: [entryFor(witnessFor(marker))], guarded };
  const annotations = { [recordKey("inventory", fn.name)]: seal(pass.parent, inventory) };
  await pass.writeMetadata({ finalizer: true, annotations }, "inventory");
}
