import { refTo } from "../../../shared/kube/objects.ts";
import { summarize } from "../../../shared/text.ts";
import { DeletionJudge, leftBehind, outcomeOf } from "../deletion-judge.ts";
import {
  afterWrite,
  droppedEvents,
  type FaultMaker,
  isWrite,
  refusals,
  reorderedEvents,
  repeatedEvents,
  twoAtOnce,
} from "../faults.ts";
import { NotApplicable, Violation } from "../guarantees.ts";
import { nameOf } from "../order.ts";
import type { Trial } from "../trial.ts";
import { type Baseline, createAndUpdate, likeCleanRun, type Scenario } from "./scenario.ts";

const NO_SUCH_WRITE = "this run made too few writes for the fault to strike";

/** Scenarios in which the same fault is injected into the create, the update and the delete. */
export function faultScenarios(baseline: Baseline): Scenario[] {
  const upTo = (count: number): number[] => Array.from({ length: Math.max(count, 1) }, (_, index) => index + 1);
  const positions = upTo(Math.max(...Object.values(baseline.writes)));
  const withFault = (name: string, makeFault: FaultMaker): Scenario => ({
    name,
    async run(trial) {
      trial.makeFault = makeFault;
      await createAndUpdate(trial, baseline);
      const judge = await DeletionJudge.prepare(trial, "background");
      await judge.begin();
      await judge.finish("G7", likeCleanRun(trial, baseline));
      if (trial.faults.size === 0) throw new NotApplicable(NO_SUCH_WRITE);
    },
  });
  return [
    ...positions.map((position) => withFault(`crash/${position}`, afterWrite(position, "crash"))),
    ...positions.map((position) => withFault(`lost-response/${position}`, afterWrite(position, "lost response"))),
    withFault("events/repeated", repeatedEvents),
    withFault("events/reordered", reorderedEvents()),
    withFault("events/dropped", droppedEvents),
    withFault("two-at-once", twoAtOnce),
    ...([409, 429, 500] as const).map((status) => withFault(`api-error/${status}`, refusals(status))),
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
  const { fixture } = trial;
  let writes = 0;
  trial.makeFault = ({ recordFault }) => ({
    async intercept(call, send) {
      if (call.ref && isWrite(call) && ++writes === position) {
        await fixture.delete("background");
        recordFault(`deleted before ${call.verb} ${nameOf(call.ref)}`);
      }
      return send();
    },
  });
  await fixture.prepare();
  trial.enter("create");
  await fixture.create();
  await trial.drive(async (last, quietMs) => {
    if (writes < position && quietMs > 1_500) throw new NotApplicable(NO_SUCH_WRITE);
    if (last.found) return new Violation("G5", `the deletion of a half-made object is stuck: ${outcomeOf(last)}`);
    const objects = await fixture.objects();
    const given = new Set(fixture.inputs.map(({ metadata }) => metadata.uid));
    const outside = objects.filter(
      ({ metadata }) => metadata.namespace !== fixture.namespace && !given.has(metadata.uid),
    );
    const left = new Set([...leftBehind(trial, objects), ...outside.map(refTo).map(nameOf)]);
    return left.size > 0 ? new Violation("G1", `these outlive the object: ${summarize([...left])}`) : undefined;
  });
  trial.tried.add("G1");
}
