// A breadth-first search of every state within a bound, so the first trace to each violation is a shortest one.
import { judgeEnd } from "./rules.ts";
import { stateKey } from "./scheduler.ts";

/** No sound trace is half as long. */
const MAX_STEPS = 1000;
const ENDLESS = { rule: "end", text: "passes go on writing for ever" };

/**
 * Yields each violation with the `state` that shows it, and goes on past it. `counts` is kept up to date with the
 * number of distinct `states`, and of those among them that are `ends`.
 */
export async function* search(scheduler, order, bound, counts = {}) {
  Object.assign(counts, { states: 0, ends: 0 });
  const seen = new Map();
  const successors = new Map();

  /** Each state without a running pass must be an end, or lead to one if nothing more goes wrong. */
  async function judgeIdle(state) {
    const { world } = state;
    let next = (await nextIdle(scheduler, state)).world;
    if (next === world) {
      counts.ends++;
      return judgeEnd(order, world.history, world.objects);
    }
    successors.set(world, next);
    while (next && next !== world) next = successors.get(next);
    if (next) successors.delete(world);
    return next ? [ENDLESS] : [];
  }

  for (let level = [scheduler.first(bound)], depth = 0; level.length > 0; depth++) {
    if (depth === MAX_STEPS) return yield { ...ENDLESS, state: level[0] };
    const deeper = [];
    for (const from of level) {
      for (const step of scheduler.steps(from)) {
        const state = await scheduler.take(from, step);
        for (const violation of state.step.violations) yield { ...violation, state };
        const key = stateKey(state);
        const earlier = seen.get(key) ?? [];
        // A state that was reached with as much of the bound left has all the futures of this one.
        if (earlier.some((left) => covers(left, state.left))) continue;
        counts.states = seen.set(key, [...earlier, state.left]).size;
        deeper.push(state);
        if (earlier.length > 0 || state.passes.length > 0) continue;
        for (const violation of await judgeIdle(state)) yield { ...violation, state };
      }
    }
    level = deeper;
  }
}

function covers(a, b) {
  return a.preemptions >= b.preemptions && a.overlaps >= b.overlaps && a.faults >= b.faults;
}

/** Goes on undisturbed, by at least one step, until no pass is running. */
export async function nextIdle(scheduler, from) {
  let state = from;
  do {
    // The first step is a controller's, or else the next request of a running pass, or else the start of one.
    const [step] = scheduler.steps({ ...state, current: undefined });
    state = await scheduler.take(state, step);
  } while (state.passes.length > 0);
  return state;
}
