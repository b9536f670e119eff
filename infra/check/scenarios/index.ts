// The scenarios of `unmoor check`. Start at clean.ts: its two runs without faults give the baseline, from which the
// other files derive their scenarios, such as one crash for each write.
import type { Sample } from "../sample.ts";
import { deletionScenarios } from "./deletion.ts";
import { faultScenarios } from "./fault.ts";
import { foreignScenarios } from "./foreign.ts";
import type { Baseline, Scenario } from "./scenario.ts";

export { type CleanRun, runClean } from "./clean.ts";
export type { Baseline, Scenario };

export function scenariosFor(baseline: Baseline, sample: Sample): Scenario[] {
  return [...deletionScenarios(baseline, sample), ...foreignScenarios(baseline), ...faultScenarios(baseline)];
}
