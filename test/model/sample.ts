// Random traces of the kind that a real control plane can be made to follow.
import { pick } from "../../infra/check/random.ts";
import { nextIdle } from "./search.ts";
import { DELETIONS } from "./subjects.ts";
import { traceTo } from "./trace.ts";

const BOUND = { preemptions: Infinity, overlaps: Infinity, faults: 3 };

/**
 * A trace in which the user asks for `deletion` at some point, and which then comes to rest. Real controllers cannot
 * be held back, so here too they always act first.
 */
export async function sampleTrace(scheduler, deletion, random) {
  const before = 10 + random() * 50;
  let state = scheduler.first(BOUND);
  for (let steps = 0; steps < before + 50; steps++) {
    const isDue = steps >= before && !state.world.history.deletion;
    const weightOf = ({ actor, slot, action, event, fault }) => {
      if (state.world.controllerSteps.length > 0) return Number(actor !== "pass" && actor !== "user");
      if (DELETIONS.includes(action)) return isDue && action === deletion ? 100 : 0;
      if (fault || action || event?.stale) return 1;
      return state.current && slot !== state.current.slot ? 5 : 100;
    };
    const choices = scheduler.steps(state).flatMap((step) => Array(weightOf(step)).fill(step));
    state = await scheduler.take(state, pick(random, choices));
  }
  state = await nextIdle(scheduler, state);
  for (;;) {
    const next = await nextIdle(scheduler, state);
    if (next.world === state.world) return traceTo(next);
    state = next;
  }
}
