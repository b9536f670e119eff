// How a teardown goes from one stage to the next, and how it ends.
import {
  added,
  app,
  collected,
  config,
  deleted,
  disk,
  door,
  guarding,
  key,
  later,
  menu,
  ownerReference,
  passed,
  role,
  settled,
  shopWith,
  staged,
  storage,
  table,
  traffic,
  web,
  withMetadata,
} from "./rig/index.ts";

table([
  {
    name: "a deletion starts with the first stage, and touches no other",
    fn: staged(),
    given: [settled(), deleted("Shop corner")],
    steps: `
      delete Deployment web (stage app): Foreground
      status Shop corner (report): Deleting=True/WaitingForAppDeletion; Ready=False/Deleting
      event Normal WaitingForAppDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=app`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
    data: { blockers: [{ kind: "Deployment", name: "web", finalizers: ["foregroundDeletion"] }] },
  },
  {
    name: "a stage that is still waiting writes nothing",
    fn: staged(),
    given: [settled(), deleted("Shop corner"), passed(), later(60)],
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "a waiting stage asks to come back at its deadline",
    fn: staged(),
    given: [settled(), deleted("Shop corner"), passed(), later(590)],
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 10 s",
  },
  {
    name: "an overdue stage is reported, and not skipped",
    fn: staged(),
    given: [settled(), deleted("Shop corner"), passed(), later(601)],
    steps: `
      status Shop corner (report): Ready=False/StageOverdue; Stalled=True/StageOverdue
      event Warning StageOverdue on Shop corner`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "the end of a wait is announced before the next stage starts",
    fn: staged(),
    given: [settled(), deleted("Shop corner"), passed(), collected],
    steps: `
      patch Shop corner (teardown progress): -waiting`,
    reply: "teardown.stage.completed, stage app",
  },
  {
    name: "the last stage and the finalizer go in one pass",
    fn: staged(),
    given: [settled(), deleted("Shop corner"), passed(), collected, passed()],
    steps: `
      delete ConfigMap menu (stage config): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a stage whose members go at once ends its pass",
    fn: staged({ teardown: () => [config, app] }),
    given: [settled(), deleted("Shop corner")],
    steps: `
      delete ConfigMap menu (stage config): Background`,
    reply: "teardown.stage.completed, stage config",
  },
  {
    name: "an empty stage is passed over without a word",
    fn: staged(),
    given: [settled(), deleted("Deployment web"), deleted("Shop corner")],
    steps: `
      delete ConfigMap menu (stage config): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a member of an earlier stage that has come back is deleted before the next stage starts",
    fn: guarding(),
    given: [added(door, disk), settled(), deleted("Shop corner"), passed(), added(door)],
    steps: `
      delete Service door (stage traffic): Background`,
    reply: "teardown.stage.completed, stage traffic",
  },
  {
    name: "children that the garbage collector cannot find go after every stage",
    fn: shopWith([role, menu], { teardown: () => [config] }),
    given: [settled(), deleted("Shop corner"), passed()],
    steps: `
      delete ClusterRole buyer (stage remaining-children): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "children that no stage names are left to the garbage collector",
    fn: shopWith([web, menu], { teardown: () => [config] }),
    given: [settled(), deleted("Shop corner")],
    steps: `
      delete ConfigMap menu (stage config): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a parent that other finalizers keep says that its teardown is over",
    fn: staged(),
    given: [
      settled(),
      withMetadata("Shop corner", { finalizers: ["unmoor.dev/shop", "example.dev/other"] }),
      deleted("Shop corner"),
      passed(),
      collected,
      passed(),
    ],
    steps: `
      delete ConfigMap menu (stage config): Background
      status Shop corner (report): Deleting=True/DeletionCompleted
      event Normal DeletionCompleted on Shop corner
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a parent whose finalizer was taken off lets go of everything, and deletes nothing",
    fn: guarding({ reconcile: () => ({ children: [menu] }), teardown: () => [traffic, storage, config] }),
    given: [
      added(door, disk, key),
      settled(),
      withMetadata("Shop corner", { finalizers: ["example.dev/other"] }),
      deleted("Shop corner"),
    ],
    steps: `
      patch ConfigMap menu (its parent has no teardown left): -hold; mark shop.corner-1=[child, in config]
      patch PersistentVolumeClaim disk (its parent has no teardown left): -hold; -mark shop.corner-1
      patch Secret key (its parent has no teardown left): -finalizer shop.corner-1; -mark shop.corner-1`,
    reply: "teardown.completed",
  },
  {
    name: "a deleting parent that never had teardown work is left as it is",
    fn: shopWith([menu]),
    given: [
      settled(),
      withMetadata("Shop corner", { finalizers: ["example.dev/other"] }),
      deleted("Shop corner"),
      deleted("ConfigMap menu"),
    ],
    reply: "teardown.completed",
  },
  {
    name: "a lost inventory is rebuilt and recorded before anything is deleted",
    fn: staged({ teardown: () => [config, app] }),
    given: [settled(), withMetadata("Shop corner", { annotations: null }), deleted("Shop corner")],
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu in config, Deployment web in app]; +inventory;
        stages=[config, app]
      delete ConfigMap menu (stage config): Background`,
    reply: "teardown.stage.completed, stage config",
  },
  {
    name: "a teardown that throws keeps the finalizer",
    fn: staged({
      teardown() {
        throw new Error("no plan");
      },
    }),
    given: [settled({ fn: staged() }), deleted("Shop corner")],
    steps: `
      status Shop corner (report): Deleting=True/InternalError; Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a follow-up that finds an earlier stage's child put back deletes nothing of the next stage",
    fn: staged({ teardown: () => [config, app] }),
    given: [
      settled(),
      deleted("Shop corner"),
      passed(),
      added({ ...menu, metadata: { ...menu.metadata, ownerReferences: [ownerReference("Shop", "corner", true)] } }),
    ],
    hints: { marked: 1, namespaceActive: true },
    steps: `
      delete ConfigMap menu (stage config): Background`,
    reply: "teardown.stage.completed, stage config",
  },
]);
