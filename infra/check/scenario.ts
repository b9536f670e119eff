import { type CleanRun, currentState } from "./clean.ts";
import { Violation } from "./guarantees.ts";
import type { Expectation } from "./state.ts";
import type { Goal, Phase, Trial } from "./trial.ts";

/** What the clean runs have shown. */
export interface Baseline extends Omit<CleanRun, "states"> {
  expected: Record<Phase, Expectation>;
}

export interface Scenario {
  /** `FAMILY` or `FAMILY/CASE`. */
  name: string;
  run(trial: Trial): Promise<void>;
}

export function likeCleanRun(trial: Trial, { expected }: Baseline): Goal {
  return async () => {
    const difference = expected[trial.phase].difference(await currentState(trial));
    return difference
      ? new Violation("G7", `the ${trial.phase} ends unlike the clean run's: ${difference}`)
      : undefined;
  };
}

/** Takes the object through its creation and its update, each to where the clean run ended. */
export async function bringUp(trial: Trial, baseline: Baseline): Promise<void> {
  await trial.scene.prepare();
  trial.enter("create");
  await trial.scene.create();
  await trial.drive(likeCleanRun(trial, baseline));
  trial.enter("update");
  await trial.scene.update();
  await trial.drive(likeCleanRun(trial, baseline));
}
