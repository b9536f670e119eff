import { isDeleting } from "../kube/objects.ts";
import { type Entry, inventoryOf, recordKey, seal, uniqueEntries } from "../stored/index.ts";
import type { Pass } from "./pass.ts";
import type { Known } from "./rebuild.ts";
import { hasStandingWork, REMAINING, recordStages, stageOfChild, type TeardownPlan } from "./stages.ts";

/** Writes the inventory, and with it the finalizer, which is there exactly while teardown has work. */
export async function record(
  pass: Pass,
  { stages }: TeardownPlan,
  all: Known["children"],
  guarded: Entry[],
): Promise<void> {
  const { fn } = pass;
  const children = uniqueEntries(all).map((entry) =>
    Object.assign({}, entry, { stage: stageOfChild(pass, stages, entry)?.name }),
  );
  const hasWork = hasStandingWork(stages) || children.some(({ stage }) => stage) || guarded.length > 0;
  // During deletion only the end of teardown takes it off.
  const finalizer = isDeleting(pass.parent) ? pass.hasFinalizer : hasWork;
  const inventory = {
    finalizer: finalizer ? fn.finalizer : undefined,
    stages: recordStages(children.some(({ stage }) => stage === REMAINING.name) ? [...stages, REMAINING] : stages),
    children,
    guarded: uniqueEntries(guarded),
  };
  // Even an empty one is worth keeping where there could be children, as it saves looking for them.
  const worthKeeping = finalizer || fn.owns.length > 0 || inventoryOf(pass.parent, fn.name);
  const annotations = { [recordKey("inventory", fn.name)]: worthKeeping ? seal(pass.parent, inventory) : undefined };
  await pass.writeMetadata({ finalizer, annotations }, "inventory");
}
