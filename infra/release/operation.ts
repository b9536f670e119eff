import type { ObjectRef } from "../../shared/kube/objects.ts";
import type { ReleasePlan } from "./plan.ts";

/** Something that `install` made. */
export interface Installed {
  object: ObjectRef;
  /** Why it stays, if it does. */
  kept?: string;
  outcome?: "removed" | "kept";
}

/** What a release or an uninstall would do. `run` does it, and fills in the outcomes as far as it gets. */
export interface Operation {
  plans: ReleasePlan[];
  installed?: Installed[];
  warnings: string[];
  run(): Promise<void>;
}

export function changesAnything({ plans, installed = [] }: Operation): boolean {
  return plans.some(({ removals }) => removals.length > 0) || installed.some(({ kept }) => !kept);
}
