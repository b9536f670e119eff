import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { runPass } from "../../shared/engine/engine.ts";
import { HOLD_LABEL } from "../../shared/engine/marks.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { valueAt } from "../../shared/json.ts";
import { type KubeObject, kindOf, objectKey, refTo } from "../../shared/kube/objects.ts";
import { objectPath } from "../../shared/kube/paths.ts";
import { silentLogger } from "../../shared/log.ts";
import { messageOf, summarize } from "../../shared/text.ts";
import { Ending, outcomeOf } from "./ending.ts";
import { Violation } from "./guarantees.ts";
import { nameOf } from "./order.ts";
import { leaves, type State, stateOf } from "./state.ts";
import type { Survey } from "./survey.ts";
import type { Goal, Phase, Trial } from "./trial.ts";

/** What a life without faults looks like. */
export interface CleanRun {
  states: Record<Phase, State>;
  writes: Record<Phase, number>;
  survey: Survey;
  namespace: string;
  /** The `objectKey` of whatever it used beyond its namespace. */
  outside: string[];
}

const QUIET_MS = 1_200;
const SHORT_REQUEUE_S = 5;

export async function currentState({ scene }: Trial): Promise<State> {
  return stateOf(await scene.objects(), scene.namespace, scene.parent.uid);
}

export async function runClean(trial: Trial): Promise<CleanRun> {
  const { scene, tried } = trial;
  await scene.prepare();
  await scene.create();
  await requireSamePlan(trial, false);
  await trial.drive(atRest(trial));
  const create = await currentState(trial);
  trial.enter("update");
  await scene.update();
  await trial.drive(atRest(trial));
  await requireSamePlan(trial, true);
  const update = await currentState(trial);
  tried.add("G4");

  const ending = await Ending.prepare(trial, "background");
  await requireDeletable(trial, ending.survey);
  await ending.begin();
  await ending.finish("G5", atRest(trial));
  return {
    states: { create, update, delete: await currentState(trial) },
    writes: trial.writes,
    survey: ending.survey,
    namespace: scene.namespace,
    outside: scene.outside().map(objectKey),
  };
}

/** With nothing to compare with, rest is a time without changes, and longer while a workload is not ready. */
function atRest({ scene, setting }: Trial): Goal {
  return async (last, quietMs) => {
    if (last.type === EventType.reconcileFailed) return new Violation("G4", `it does not settle: ${outcomeOf(last)}`);
    const restless = new Violation("G4", "the cluster never came to rest");
    const { requeueAfterSeconds = 0 } = last.data;
    const wait = QUIET_MS + (requeueAfterSeconds <= SHORT_REQUEUE_S ? requeueAfterSeconds * 1000 : 0);
    if (quietMs < Math.min(wait, setting.patienceMs / 2)) return restless;
    return quietMs < setting.patienceMs / 2 && (await scene.objects()).some(isRollingOut) ? restless : undefined;
  };
}

function isRollingOut(object: KubeObject): boolean {
  if (kindOf(object).group !== "apps") return false;
  const count = (...path: string[]): unknown => valueAt(object, path) ?? 0;
  if (count("status", "observedGeneration") !== object.metadata.generation) return true;
  if (object.kind === "DaemonSet") return count("status", "numberReady") !== count("status", "desiredNumberScheduled");
  return ["replicas", "readyReplicas"].some((field) => count("status", field) !== count("spec", "replicas"));
}

/** Values are compared only at rest: before that, a password that is made once may well differ. */
async function requireSamePlan({ setting, scene }: Trial, withValues: boolean): Promise<void> {
  const plan = async (): Promise<Map<string, string>> => {
    let children: unknown;
    const fn: FunctionDefinition = {
      ...setting.fn,
      async reconcile(object, context) {
        const outcome = await setting.fn.reconcile(object, context);
        children = withValues ? outcome?.children : undefined;
        return outcome;
      },
    };
    const { data } = await runPass(fn, scene.parent, { reader: setting.bench.client, log: silentLogger });
    const writes = (data.writes ?? []).map(({ verb, target }, index): [string, string] => [
      `write ${index + 1} (${verb} ${target})`,
      "",
    ]);
    return new Map([...writes, ...leaves(children, "children")]);
  };
  let differing: string[] = [];
  // The cluster may change between two plans, but not between every two.
  for (let attempt = 0; attempt < 5; attempt++) {
    const [first, second] = [await plan(), await plan()];
    differing = [...new Set([...first.keys(), ...second.keys()])].filter((key) => first.get(key) !== second.get(key));
    if (differing.length === 0) return;
  }
  throw new Violation("G4", `two plans for the same cluster differ in ${summarize(differing, 3)}`);
}

async function requireDeletable({ scene, fn, tried }: Trial, { objects, hasWork }: Survey): Promise<void> {
  const parent = objects.find(({ metadata }) => metadata.uid === scene.parent.uid);
  if (parent?.metadata.finalizers?.includes(fn.finalizer) && !hasWork) {
    throw new Violation("G2", `the object has the finalizer ${fn.finalizer} although its teardown has no work`);
  }
  for (const object of objects.filter((each) => each === parent || each.metadata.labels?.[HOLD_LABEL])) {
    const resource = await scene.admin.resource(kindOf(object));
    if (!resource) continue;
    const request = { method: "DELETE", path: objectPath(resource, refTo(object)), query: { dryRun: "All" } } as const;
    await scene.admin.transport.request(request).catch((error: unknown) => {
      throw new Violation("G2", `a person may not delete ${nameOf(refTo(object))}: ${messageOf(error)}`);
    });
  }
  tried.add("G2");
}
