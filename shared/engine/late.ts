import type { FunctionDefinition } from "../definition/function.ts";
import { isDeleting, refTo } from "../kube/objects.ts";
import { markOf, progressOf, recordKey, seal } from "../stored/index.ts";
import type { Journal, Pass, Runtime } from "./pass.ts";
import { recordOf } from "./writes.ts";

/** Deals with children that this invocation made before it learnt that their parent was being deleted, or gone. */
export async function undoLateCreates(
  fn: FunctionDefinition,
  pass: Pass | undefined,
  { writer }: Runtime,
  journal: Journal,
): Promise<void> {
  const [first] = journal.created;
  const sameParent = pass && first && markOf(first.metadata, pass.marker);
  if (sameParent && !isDeleting(pass.observed)) return;
  if (sameParent && pass.hasFinalizer) {
    // Teardown removes them in their turn. This write makes one that has just missed them fail and look again.
    const progress = seal(pass.parent, { ...progressOf(pass.parent, fn.name), late: first.metadata.uid });
    await pass.writeMetadata({ annotations: { [recordKey("teardown", fn.name)]: progress } }, "a child came late");
  } else {
    for (const object of journal.created.toReversed()) {
      const after = await writer?.delete(refTo(object), { propagation: "Background" });
      journal.writes.push(recordOf({ verb: "delete", object, why: "made too late" }, after));
    }
  }
  journal.created.length = 0;
}
