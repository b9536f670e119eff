// This folder runs a single pass on a person's request. event.ts, behind `unmoor invoke`, hands an event to a function
// in this process. manual-trigger.ts, behind `unmoor reconcile`, asks a function that is running elsewhere.
export { invoke } from "./event.ts";
export { requestReconcile } from "./manual-trigger.ts";
