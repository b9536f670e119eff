// The scenarios of `unmoor check`. Start at clean.ts: its two runs without faults give the baseline, from which the
// other files derive their scenarios, such as one crash for each write.
import type { TrialOptions } from "../trial.ts";
import { callScenarios } from "./call.ts";
import { deletionScenarios } from "./deletion.ts";
import { faultScenarios } from "./fault.ts";
import { foreignScenarios } from "./foreign.ts";
import { gatewayScenarios } from "./gateway.ts";
import { pruneScenarios } from "./prune.ts";
import type { Baseline, Scenario } from "./scenario.ts";
import { upgradeScenarios } from "./upgrade.ts";

export { type CleanRun, runClean } from "./clean.ts";
export type { Baseline, Scenario };

export function scenariosFor(baseline: Baseline, { sample, earlier }: TrialOptions): Scenario[] {
  return [
    ...deletionScenarios(baseline, sample),
    ...foreignScenarios(baseline),
    ...faultScenarios(baseline),
    ...pruneScenarios(baseline),
    ...callScenarios(baseline),
    ...gatewayScenarios(baseline),
    ...upgradeScenarios(baseline, earlier),
  ];
}
