import { Violation } from "../guarantees.ts";
import type { ExpectedState } from "../state.ts";
import type { Goal, Trial, TrialPhase } from "../trial.ts";
import { type CleanRun, currentState } from "./clean.ts";

/** What the clean runs have shown. */
export interface Baseline extends Omit<CleanRun, "states"> {
  expected: Record<TrialPhase, ExpectedState>;
  /** Both runs used the same name outside their namespaces, so trials must run one at a time. */
  sharesNames: boolean;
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
export async function createAndUpdate(trial: Trial, baseline: Baseline): Promise<void> {
  await trial.fixture.prepare();
  trial.enter("create");
  await trial.fixture.create();
  await trial.drive(likeCleanRun(trial, baseline));
  trial.enter("update");
  await trial.fixture.update();
  await trial.drive(likeCleanRun(trial, baseline));
}
