// The violations that the engine is known to have. The search still finds them, and bounds.ts says where it has to.
import { traceTo } from "./trace.ts";

/** By name. Each tells its own violations from all others. */
const KNOWN_CASES = {
  // A create cannot carry a precondition on the parent. So a slow pass may make a child after the user has deleted the
  // parent or dropped the children, when another pass has already gone past that child's stage.
  "a late child is outside the order": ({ rule, late }) => rule === "order" && late,

  // A slow pass has read the parent before another recorded the orphan deletion, and reads the witness and the children
  // after that other has removed what showed it. It then takes the deletion for an ordinary one.
  "a slow pass misses an orphan deletion": ({ state }) => {
    const { step, world } = state;
    if (world.history.deletion !== "orphan" || step.request?.value.method !== "call") return false;
    const trace = traceTo(state);
    const start = trace.findLastIndex((each) => each.step.event && each.step.slot === step.slot);
    return trace.slice(start).some(({ step: { actor, slot } }) => actor === "pass" && slot !== step.slot);
  },
};

export function knownCaseOf(violation) {
  return Object.keys(KNOWN_CASES).find((name) => KNOWN_CASES[name](violation));
}
