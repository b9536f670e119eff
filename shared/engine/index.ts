// The engine makes one pass over one object, the parent, and gives one reply. It keeps nothing between passes.
//
// Start at pass.ts. It reads the parent, lets situation.ts say what state that is in, and switches to one of the folders
// below. A folder's index.ts is a short list of phases, and each phase takes the same three steps:
//
//   observe   observe*.ts files read through reads.ts, which cannot write.
//   plan      plan*.ts files turn what was read into steps (steps.ts). They are pure.
//   act       act.ts takes the steps through effects.ts, the only file that writes. A dry run swaps the effects.
//
// Every write has a `why`, which replies and `unmoor invoke` show. This is where each is planned:
//
//   why                                    what is written                              planned in
//   inventory                              the parent's inventory and finalizer         protect/plan-inventory.ts
//   held for stage, needed by teardown,    a hold or a finalizer on another object      protect/plan-guards.ts
//     no longer guarded
//   child, manifest changed, adopt,        a child, or the witness that shows an        converge/plan-child.ts
//     adopted, changed by somebody else,     orphan deletion (protect/index.ts says
//     take its fields over, replace          when there has to be one)
//   no longer wanted                       the removal of such a child or witness       converge/plan-prune.ts
//   edit, link, asked for                  an action that the function returned         converge/plan-action.ts
//   report                                 status, conditions and Kubernetes Events     status/plan.ts
//   stage, teardown progress,              a stage's deletes, the record of progress,   teardown/plan.ts
//     teardown is over,                      the removal of the finalizer, and the
//     its namespace is terminating           parent's own delete
//   orphan deletion, no longer covered,    the removal of marks, holds and finalizers   release/plan.ts
//     its parent ..., its kind is no         where no teardown will do it, and the
//     longer declared, made too late,        undoing of a child that was made as the
//     a child came late                      parent's deletion began
//   what it covers has to be released,     the finalizer of an object that defines a    derived/plan.ts
//     everything is released                 function
//
// Those planners share plan-common.ts, which builds the patches of marks and records, and diff/, which says whether a
// change is one in meaning. hooks/ calls the function author's code. ../stored/ has the formats of all that is written,
// and docs/concepts.md defines the words.
export {
  deriveFromManifests,
  deriveFunction,
  type Resolution,
  resolveDerived,
  statusOfSource,
  withScope,
} from "./derived/resolve.ts";
export { patchBetween } from "./diff/meaning.ts";
export { send } from "./effects.ts";
export { validate } from "./hooks/validate.ts";
export { viewOf } from "./hooks/view.ts";
export type { Runtime } from "./invocation.ts";
export { type PassRequest, type PassResult, runPass } from "./pass.ts";
export { planUnguard } from "./plan-common.ts";
export { type Right, rightsOf } from "./rights.ts";
export type { Write } from "./steps.ts";
export { type DescribedTeardown, describeTeardown } from "./teardown/describe.ts";
export * from "./teardown/model.ts";
