// Decides when each parent gets its next pass. Start at work-queue.ts. It asks rate-limit.ts how long a parent that failed
// has to wait, and fair-queue.ts which of those that are due gets a free worker. brake.ts notices hot loops.
export { Brakes } from "./brake.ts";
export type { WakeCause } from "./rate-limit.ts";
export { type RunResult, WorkQueue } from "./work-queue.ts";
