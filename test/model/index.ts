// An exhaustive search of what the real engine does against a model of a cluster. docs/exploration.md gives the method.
//
// Start at rules.ts, which says what must hold, and then subjects.ts, which has the functions that it must hold for.
//
//   The model     api-server.ts, with managed-fields.ts and json-patch.ts; controllers.ts; world.ts joins them to the rules
//   The engine    pass.ts runs a pass whose every request waits for its turn
//   The search    scheduler.ts lists the steps from a state, search.ts visits them all, and trace.ts prints a way there
//   The tests     explore.test.ts searches within bounds.ts and allows only known.ts; safeguards.test.ts must find faults
//   Its fidelity  sample.ts draws traces, and replay.ts follows them on a real control plane
export { NOW } from "./api-server.ts";
export { replay } from "./replay.ts";
export { sampleTrace } from "./sample.ts";
export { Scheduler } from "./scheduler.ts";
export { CRD, DELETIONS, SUBJECTS } from "./subjects.ts";
