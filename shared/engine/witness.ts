import type { Stage } from "../definition/stages.ts";
import { type KubeObject, type ObjectRef, objectKey, refTo } from "../kube/objects.ts";
import { canOwn, witnessFor } from "../stored/index.ts";
import { applyChildren, observeChildren } from "./children.ts";
import type { Pass } from "./pass.ts";
import type { Known } from "./rebuild.ts";
import { hasStandingWork } from "./stages.ts";

/** An owned child shows by itself that it was orphaned. All other teardown work looks the same after any deletion. */
export function needsWitness({ marker }: Pass, stages: Stage[], children: ObjectRef[]): boolean {
  return hasStandingWork(stages) || children.some((child) => !canOwn(marker.parent, child));
}

/** To be called before the finalizer is added: a teardown without a witness could delete what was meant to stay. */
export async function ensureWitness(pass: Pass, known: Known): Promise<KubeObject | undefined> {
  const wanted = [{ manifest: witnessFor(pass.marker) }];
  const key = objectKey(refTo(witnessFor(pass.marker)));
  const live = await observeChildren(
    pass,
    { ...known, children: known.children.filter((entry) => objectKey(entry) === key) },
    wanted,
  );
  const [problem] = await applyChildren(pass, wanted, live, { all: "", foreign: "" });
  if (problem)
    throw new Error(`without its witness, an orphan deletion could not be told from others: ${problem.message}`);
  return live.get(key);
}
