// The violations that the engine is known to have. The search still finds them, and bounds.ts says where it has to.

/** By name. Each tells its own violations from all others. */
const KNOWN_CASES = {
  // A create cannot carry a precondition on the parent. So a slow pass may make a child after the user has deleted the
  // parent or dropped the children, when another pass has already gone past that child's stage.
  "a late child is outside the order": ({ rule, late }) => rule === "order" && late,
};

export function knownCaseOf(violation) {
  return Object.keys(KNOWN_CASES).find((name) => KNOWN_CASES[name](violation));
}
