import { annotatedConditions, asConditions } from "../../shared/engine/conditions.ts";
import { valueAt } from "../../shared/json.ts";
import { isDeleting, kindOf, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import { Ending, outcomeOf } from "./ending.ts";
import { NotApplicable, Violation } from "./guarantees.ts";
import { nameOf } from "./order.ts";
import type { Sample } from "./sample.ts";
import { type Baseline, bringUp, likeCleanRun, type Scenario } from "./scenario.ts";
import type { Mode } from "./scene.ts";
import type { Trial } from "./trial.ts";

const MODES: Mode[] = ["background", "foreground", "namespace", "orphan"];
const LINGER = "example.com/linger";

export function deletionScenarios(baseline: Baseline, { inputs }: Sample): Scenario[] {
  const inEachMode = (name: string, run: (trial: Trial, mode: Mode) => Promise<void>): Scenario[] =>
    MODES.map(
      (mode): Scenario => ({
        name: `${name}/${mode}`,
        async run(trial) {
          if (mode === "namespace" && trial.fn.resource.scope === "Cluster") {
            throw new NotApplicable("the object is in no namespace");
          }
          await run(trial, mode);
        },
      }),
    );
  const blame = (mode: Mode): "G5" | "G6" => (mode === "orphan" ? "G6" : "G5");
  const noInputs: Scenario = {
    name: "input-removed",
    run: () => Promise.reject(new NotApplicable("the sample has no inputs")),
  };
  return [
    ...inEachMode("delete", async (trial, mode) => {
      await bringUp(trial, baseline);
      const ending = await Ending.prepare(trial, mode);
      await ending.begin();
      await ending.finish(blame(mode), mode.endsWith("ground") ? likeCleanRun(trial, baseline) : undefined);
    }),
    ...inEachMode("lingering", async (trial, mode) => {
      if (baseline.survey.children.length === 0 && !baseline.survey.steps.some(({ members }) => members.length > 0)) {
        throw new NotApplicable("the object has no children, and its stages have no members");
      }
      await bringUp(trial, baseline);
      await (await linger(trial, mode)).finish(blame(mode));
    }),
    ...inputs.flatMap(({ kind, metadata }, index) =>
      inEachMode(`input-removed/${kind.toLowerCase()}.${metadata.name}`, async (trial, mode) => {
        const { scene } = trial;
        if (kind === "Namespace") throw new NotApplicable("other scenarios use this namespace too");
        await bringUp(trial, baseline);
        const { needs } = (await Ending.prepare(trial, mode)).survey;
        const input = scene.inputs[index];
        if (input) await scene.admin.delete(refTo(input), { propagation: "Background" });
        await trial.drive(async (_last, quietMs) =>
          quietMs < 400 ? new Violation("G4", "it never came to rest") : undefined,
        );
        const ending = await Ending.prepare(trial, mode);
        ending.survey.needs = needs;
        await ending.begin();
        await ending.finish(blame(mode));
      }),
    ),
    ...(inputs.length === 0 ? [noInputs] : []),
  ];
}

/** Another controller's finalizer keeps a member of the first stage, or else any child, for a while. */
async function linger(trial: Trial, mode: Mode): Promise<Ending> {
  const { scene } = trial;
  const ending = await Ending.prepare(trial, mode);
  const { steps, children } = ending.survey;
  const member = steps.flatMap(({ members }) => members).find(({ paced }) => paced)?.ref;
  const slow = member ?? children.map(refTo)[0];
  if (!slow) throw new NotApplicable("no stage deletes anything");
  await scene.editFinalizers(slow, (finalizers) => [...finalizers, LINGER]);
  await ending.begin();
  const waits = member && mode !== "orphan";
  await trial.drive(
    async (last, quietMs) => {
      if (waits && !last.found) throw new Violation("G3", `the object went while ${nameOf(slow)} was still there`);
      if (waits) {
        const unexplained = await findUnexplained(trial, slow);
        if (unexplained) return new Violation("G8", `${unexplained} (${outcomeOf(last)})`);
      } else if (last.found && (mode === "background" || mode === "orphan") && !steps.length) {
        return new Violation("G2", `the object waits for ${nameOf(slow)}, which is in no stage: ${outcomeOf(last)}`);
      }
      // The cascade must have had its chance to take too much.
      const swept = !scene.terminating || valueAt(await scene.admin.get(scene.namespaceRef), ["status", "conditions"]);
      return swept && quietMs > 400 ? undefined : new Violation("G4", "it never came to rest while it waited");
    },
    Math.max(trial.setting.patienceMs, scene.terminating ? 60_000 : 0),
  );
  if (waits) trial.tried.add("G8");
  await scene.editFinalizers(slow, (finalizers) => finalizers.filter((name) => name !== LINGER));
  return ending;
}

async function findUnexplained({ scene, fn }: Trial, slow: ObjectRef): Promise<string | undefined> {
  const parent = await scene.admin.get(scene.parent);
  if (!parent || !isDeleting(parent)) return "the object's deletion has not begun";
  const path = fn.conditions?.path?.(kindOf(parent).version) ?? ["conditions"];
  const conditions = [...asConditions(valueAt(parent.status, path)), ...annotatedConditions(parent, fn.name)];
  const { message } = conditions.find(({ type, status }) => type === "Deleting" && status === "True") ?? {};
  if (!message) return `the object waits for ${nameOf(slow)} and has no Deleting condition that says so`;
  // A long list is cut short.
  const names = message.includes(slow.name) || /and \d+ more/.test(message);
  const lacks = !names
    ? nameOf(slow)
    : !/since \d{4}-/.test(message)
      ? "since when"
      : !message.includes("unmoor release") && "the way out";
  return lacks ? `the Deleting condition does not mention ${lacks}: ${message}` : undefined;
}
