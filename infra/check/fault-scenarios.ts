import { refTo } from "../../shared/kube/objects.ts";
import { summarize } from "../../shared/text.ts";
import { Ending, leftBehind, outcomeOf } from "./ending.ts";
import {
  afterWrite,
  droppedEvents,
  type FaultMaker,
  isWrite,
  refusals,
  reorderedEvents,
  repeatedEvents,
  twoAtOnce,
} from "./faults.ts";
import { NotApplicable, Violation } from "./guarantees.ts";
import { nameOf } from "./order.ts";
import { type Baseline, bringUp, likeCleanRun, type Scenario } from "./scenario.ts";
import type { Trial } from "./trial.ts";

const NO_SUCH_WRITE = "this run made too few writes for the fault to strike";

/** Whole lives in which something goes wrong in each phase. */
export function faultScenarios(baseline: Baseline): Scenario[] {
  const upTo = (count: number): number[] => Array.from({ length: Math.max(count, 1) }, (_, index) => index + 1);
  const positions = upTo(Math.max(...Object.values(baseline.writes)));
  const life = (name: string, makeFault: FaultMaker): Scenario => ({
    name,
    async run(trial) {
      trial.makeFault = makeFault;
      await bringUp(trial, baseline);
      const ending = await Ending.prepare(trial, "background");
      await ending.begin();
      await ending.finish("G7", likeCleanRun(trial, baseline));
      if (trial.strikes.size === 0) throw new NotApplicable(NO_SUCH_WRITE);
    },
  });
  return [
    ...positions.map((position) => life(`crash/${position}`, afterWrite(position, "crash"))),
    ...positions.map((position) => life(`lost-response/${position}`, afterWrite(position, "lost response"))),
    life("events/repeated", repeatedEvents),
    life("events/reordered", reorderedEvents()),
    life("events/dropped", droppedEvents),
    life("two-at-once", twoAtOnce),
    ...([409, 429, 500] as const).map((status) => life(`api-error/${status}`, refusals(status))),
    ...upTo(baseline.writes.create).map(
      (position): Scenario => ({
        name: `early-delete/${position}`,
        run: (trial) => deleteEarly(trial, position),
      }),
    ),
  ];
}

/** The object is deleted just before a write of its creation. */
async function deleteEarly(trial: Trial, position: number): Promise<void> {
  const { scene } = trial;
  let writes = 0;
  trial.makeFault = ({ strike }) => ({
    async intercept(call, send) {
      if (call.ref && isWrite(call) && ++writes === position) {
        await scene.delete("background");
        strike(`deleted before ${call.verb} ${nameOf(call.ref)}`);
      }
      return send();
    },
  });
  await scene.prepare();
  trial.enter("create");
  await scene.create();
  await trial.drive(async (last, quietMs) => {
    if (writes < position && quietMs > 1_500) throw new NotApplicable(NO_SUCH_WRITE);
    if (last.found) return new Violation("G5", `the deletion of a half-made object is stuck: ${outcomeOf(last)}`);
    const objects = await scene.objects();
    const given = new Set(scene.inputs.map(({ metadata }) => metadata.uid));
    const outside = objects.filter(
      ({ metadata }) => metadata.namespace !== scene.namespace && !given.has(metadata.uid),
    );
    const left = new Set([...leftBehind(trial, objects), ...outside.map(refTo).map(nameOf)]);
    return left.size > 0 ? new Violation("G1", `these outlive the object: ${summarize([...left])}`) : undefined;
  });
  trial.tried.add("G1");
}
