// The parent's inventory and finalizer, which go in one write, and whether it needs a witness.
import type { Members, Stage } from "../../definition/stages.ts";
import { isDeleting, type ObjectRef } from "../../kube/objects.ts";
import { type Entry, type Inventory, inventoryOf, type StageRecord, uniqueEntries } from "../../stored/inventory.ts";
import type { Marker } from "../../stored/mark.ts";
import { canOwn } from "../../stored/ownership.ts";
import { seal } from "../../stored/seal.ts";
import type { PlanContext } from "../context.ts";
import { planRecords } from "../plan-common.ts";
import type { Write } from "../steps.ts";
import { placeOf, REMAINING } from "../teardown/model.ts";

/** The finalizer is there exactly while teardown has work. Once deletion has begun, only teardown takes it off. */
export function planInventory(context: PlanContext, stages: Stage[], all: Entry[], guarded: Entry[]): Write[] {
  const { fn, marker, parent } = context;
  const children = uniqueEntries(all).map((entry) => ({ ...entry, stage: placeOf(entry, marker, stages)?.stage }));
  const hasWork = hasWorkBeyondChildren(stages) || children.some(({ stage }) => stage) || guarded.length > 0;
  const finalizer = isDeleting(parent) ? context.hasFinalizer : hasWork;
  const hasRemaining = children.some(({ stage }) => stage === REMAINING.name);
  const inventory: Inventory = {
    finalizer: finalizer ? fn.finalizer : undefined,
    stages: (hasRemaining ? [...stages, REMAINING] : stages).map(stageRecord),
    children,
    guarded: uniqueEntries(guarded),
  };
  // Even an empty inventory is worth keeping where there could be children, as it saves searching for them.
  const worthKeeping = finalizer || fn.owns.length > 0 || inventoryOf(parent, fn.name);
  return planRecords(context, { finalizer, inventory: worthKeeping ? seal(parent, inventory) : null }, "inventory");
}

/** For a parent whose stages cannot be worked out: the finalizer, and whatever was recorded before. */
export function planFallbackInventory(context: PlanContext, witness: Entry, found: Entry[]): Write[] {
  const { fn, parent } = context;
  const { stages = [], guarded = found } = inventoryOf(parent, fn.name) ?? {};
  const inventory: Inventory = { finalizer: fn.finalizer, stages, children: [witness], guarded };
  return planRecords(context, { finalizer: true, inventory: seal(parent, inventory) }, "inventory");
}

/** An owned child shows by itself that it was orphaned. All other teardown work looks the same after any deletion. */
export function needsWitness(marker: Marker, stages: Stage[], children: ObjectRef[]): boolean {
  return hasWorkBeyondChildren(stages) || children.some((child) => !canOwn(marker.parent, child));
}

function hasWorkBeyondChildren(stages: Stage[]): boolean {
  return stages.some(({ cleanup, members }) => cleanup || members.some(({ by }) => by !== "children"));
}

function stageRecord({ name, cleanup, members }: Stage): StageRecord {
  const records = members.flatMap(membersRecord);
  return { name, cleanup: cleanup && true, members: records.length > 0 ? records : undefined };
}

function membersRecord(members: Members): NonNullable<StageRecord["members"]> {
  if (members.by === "children") return [];
  const { group, kind } = members.kind;
  const by = members.by === "name" ? { name: members.name } : { selector: members.selector };
  return [{ group, kind, ...by, awaited: members.delete === false || undefined, narrowed: members.where && true }];
}
