import { kinds } from "../../shared/definition/kinds.ts";
import { withScope } from "../../shared/engine/derive.ts";
import type { ApiResource } from "../../shared/kube/discovery.ts";
import { type KindRef, kindOf } from "../../shared/kube/objects.ts";
import { messageOf, summarize } from "../../shared/text.ts";
import { type CleanRun, runClean } from "./clean.ts";
import { deletionScenarios } from "./deletion-scenarios.ts";
import { faultScenarios } from "./fault-scenarios.ts";
import { foreignScenarios } from "./foreign-scenarios.ts";
import { FAMILIES, type Guarantee, NotApplicable, Violation } from "./guarantees.ts";
import { seededRandom } from "./random.ts";
import type { Baseline, Scenario } from "./scenario.ts";
import { Expectation } from "./state.ts";
import { type Setting, Trial } from "./trial.ts";

export interface ScenarioResult {
  name: string;
  outcome: "passed" | "failed" | "not applicable";
  /** Those that it put to the test; for a failure, the one that broke. */
  guarantees: Guarantee[];
  message?: string;
  /** The faults that were injected. */
  faults: string[];
}

export interface CheckOptions extends Omit<Setting, "patienceMs"> {
  seed: number;
  /** Names of scenarios, or their beginnings up to a slash. The clean run is always made. */
  only?: readonly string[];
  onResult?: (result: ScenarioResult) => void;
}

export interface Findings {
  scenarios: ScenarioResult[];
  /** The fields that differ between two clean runs, and so are not compared. */
  varying: string[];
}

const PATIENCE_MS = 20_000;
const AT_ONCE = 8;

/** Tries the guarantees on one function. It throws if the sample cannot be created, or the control plane fails. */
export async function check(options: CheckOptions): Promise<Findings> {
  const { seed, only, onResult, sample } = options;
  const fn = options.fn.derived ? await withScope(options.fn, options.bench.client) : options.fn;
  const setting = { ...options, fn, patienceMs: PATIENCE_MS };
  const resources = await followKinds(setting);
  const attempt = async ({ name, run }: Scenario): Promise<ScenarioResult> => {
    const trial = new Trial(setting, seededRandom(seed, name));
    const result = await run(trial).then(
      () => ({ outcome: "passed" as const, guarantees: [...trial.tried].sort() }),
      (error: unknown) => {
        const message = messageOf(error);
        if (error instanceof NotApplicable) return { outcome: "not applicable" as const, guarantees: [], message };
        if (error instanceof Violation) return { outcome: "failed" as const, guarantees: [error.guarantee], message };
        throw new Error(`scenario ${name} could not be run: ${message}`, { cause: error });
      },
    );
    await trial.scene.sweep();
    return { name, ...result, faults: [...trial.strikes] };
  };

  const runs: CleanRun[] = [];
  const clean = (): Promise<ScenarioResult> =>
    attempt({ name: "clean", run: async (trial) => void runs.push(await runClean(trial)) });
  const mayCollide =
    resources.some(({ namespaced }) => !namespaced) ||
    sample.inputs.some(({ metadata }) => (metadata.namespace ?? sample.namespace) !== sample.namespace);
  let results = await Promise.all(mayCollide ? [clean()] : [clean(), clean()]);
  // Children in a namespace of the function's choosing show only now.
  if (mayCollide ? runs.length === 1 : runs.length === 1 && runs[0]?.outside.length) results = [await clean()];
  const [first, second] = runs;
  const baseline = first && second && baselineFrom(first, second);
  const unlike = baseline && second && describeUnlike(baseline, second);
  const cleanResult: ScenarioResult = unlike
    ? { name: "clean", outcome: "failed", guarantees: ["G7"], message: unlike, faults: [] }
    : (results.find(({ outcome }) => outcome === "failed") ?? (results[0] as ScenarioResult));
  onResult?.(cleanResult);
  if (!baseline || unlike) return { scenarios: [cleanResult], varying: [] };

  const all = [...deletionScenarios(baseline, sample), ...foreignScenarios(baseline), ...faultScenarios(baseline)];
  const chosen = choose(all, only);
  const collides = first.outside.some((key) => second.outside.includes(key));
  const done = new Map<Scenario, ScenarioResult>();
  // Those that wait for the namespace controller go first, and the others fill their time.
  const queue = chosen.toSorted(
    (a, b) => Number(b.name.endsWith("/namespace")) - Number(a.name.endsWith("/namespace")),
  );
  const work = async (): Promise<void> => {
    for (let scenario = queue.shift(); scenario; scenario = queue.shift()) {
      const result = await attempt(scenario);
      done.set(scenario, result);
      onResult?.(result);
    }
  };
  await Promise.all(Array.from({ length: collides ? 1 : AT_ONCE }, work)).finally(() => queue.splice(0));
  return {
    scenarios: [cleanResult, ...chosen.flatMap((scenario) => done.get(scenario) ?? [])],
    varying: [...new Set(Object.values(baseline.expected).flatMap(({ varying }) => varying))],
  };
}

/** Gives the kinds that a trial may write. */
async function followKinds({ bench, fn, sample }: Setting): Promise<ApiResource[]> {
  const { client } = bench.plane;
  const served = async (wanted: readonly KindRef[]): Promise<ApiResource[]> => {
    const found = wanted.map(async ({ group, kind }) =>
      kind === "*" ? client.kindsIn(group) : ((await client.resource({ group, kind })) ?? []),
    );
    return (await Promise.all(found)).flat();
  };
  const { group, kind } = fn.resource;
  const written = await served([{ group, kind }, ...fn.owns, ...fn.manages, ...sample.inputs.map(kindOf)]);
  const others = await served([kinds.ConfigMap, kinds.Pod, { group: "apps", kind: "ReplicaSet" }]);
  await bench.history.follow([...written, ...others]);
  return written;
}

function baselineFrom(first: CleanRun, second: CleanRun): Baseline {
  const expect = (phase: keyof CleanRun["states"]): Expectation =>
    new Expectation(first.states[phase], second.states[phase]);
  return { ...first, expected: { create: expect("create"), update: expect("update"), delete: expect("delete") } };
}

function describeUnlike({ expected }: Baseline, { states }: CleanRun): string | undefined {
  for (const phase of ["create", "update", "delete"] as const) {
    const difference = expected[phase].difference(states[phase]);
    if (difference) return `two runs without faults differ after the ${phase}: ${difference}`;
  }
  return undefined;
}

function choose(all: Scenario[], only: readonly string[] | undefined): Scenario[] {
  if (!only) return all;
  const covers = (given: string, { name }: Scenario): boolean => `${name}/`.startsWith(`${given}/`);
  const unknown = only.find((given) => given !== "clean" && !all.some((scenario) => covers(given, scenario)));
  if (unknown === undefined) return all.filter((scenario) => only.some((given) => covers(given, scenario)));
  const related = all.filter((scenario) => covers(unknown.split("/")[0] ?? "", scenario)).map(({ name }) => name);
  throw new Error(
    `there is no scenario "${unknown}" for this sample; there are ${summarize(related.length > 0 ? related : FAMILIES, 20)}`,
  );
}
