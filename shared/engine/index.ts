// The engine makes one pass over one object, the parent, and gives one reply. It keeps nothing between passes.
//
// Start at pass.ts. It reads the parent, lets situation.ts say what state that is in, and switches to one of the folders
// below. A folder's index.ts is a short list of phases, and each phase takes the same three steps:
//
//   observe   observe*.ts files read through reads.ts, which cannot write.
//   plan      plan*.ts files turn what was read into steps (steps.ts). They are pure.
//   act       act.ts takes the steps through effects.ts, the only file that writes. A dry run swaps the effects.
//
// This is where each write is planned. Replies and `unmoor invoke` give a write's `why`, which you can search for.
//
// While the parent lives:
//   protect/plan-inventory.ts    its finalizer and inventory, and whether it needs a witness
//   protect/plan-guards.ts       the hold on whatever has no manifest, and the finalizer on a needed input
//   order/plan.ts                with `earlyDelete`: which deletes are postponed or refused, and which may end
//   order/plan-turn.ts           ending those, and clearing the way for them
//   converge/plan-child.ts       making, adopting and updating a child, with its hold; making the witness
//   converge/plan-gate.ts        what holds such a write back
//   converge/plan-refusal.ts     what follows a refused write: dropping a default, or replacing the child
//   converge/plan-prune.ts       which children are no longer wanted, and their order; prune.ts removes the witness too
//   converge/plan-action.ts      the function's own `edit`, `editStatus` and `link`
// Once it is being deleted:
//   teardown/plan.ts             what a stage deletes, the record of progress, and the finalizer's removal after any kind
//                                of deletion; also the parent's own delete in a terminating namespace
//   teardown/plan-job.ts         making and removing a stage's Job
//   teardown/plan-wait.ts        the words of the Deleting condition while a stage waits
// Where no teardown will run:
//   order/finish.ts              the end of a parent that only orders what others delete
//   release/plan.ts              taking marks, holds and the witness away after an orphan deletion, or when the parent
//                                has vanished (with a ParentVanished Event) or is no longer covered; deleting a child
//                                that was made just as the deletion began
// In any situation:
//   results/plan.ts              the intent and the result of a `once`
//   status/plan-conditions.ts    which conditions the parent has
//   status/plan.ts               the writes of status and conditions, and the Events that announce them
//   derived/plan.ts              the finalizer and status of an object that defines a function
//
// Every delete of a child or a member goes through remove.ts.
//
// The planners share plan-common.ts, and diff/, which says whether a change is one in meaning. hooks/ runs those of the
// author's hooks that may read or take time; planners only ask the author's tests, such as `adopt`. ../stored/ has the
// formats of all that is written, and docs/concepts.md defines the words.
export { Deadline } from "./deadline.ts";
export {
  deriveFromManifests,
  deriveFunction,
  type Resolution,
  resolveDerived,
  statusOfSource,
  withScope,
} from "./derived/resolve.ts";
export { identifies } from "./diff/managed-fields.ts";
export { patchBetween } from "./diff/meaning.ts";
export { type Effects, send } from "./effects.ts";
export { withMemberKinds } from "./hooks/declared.ts";
export { validate } from "./hooks/validate.ts";
export { viewOf } from "./hooks/view.ts";
export type { Runtime } from "./invocation.ts";
export { tokenWarning } from "./order/plan-report.ts";
export { dependentKinds } from "./order/workloads.ts";
export { type PassRequest, type PassResult, runPass } from "./pass.ts";
export { planUnguard } from "./plan-common.ts";
export { propagationOf } from "./predict.ts";
export { ConflictError, type Problem, ProblemError, Reason } from "./problem.ts";
export { type Right, rightsOf } from "./rights.ts";
export { REDACTED, Secrets } from "./secrets.ts";
export { type EventStep, timestamp, type Write } from "./steps.ts";
export { type DescribedTeardown, describeTeardown } from "./teardown/describe.ts";
export * from "./teardown/model.ts";
