// What a live parent gets ahead of its teardown: a finalizer, a witness and an inventory.
import { kinds, matching, named, stage } from "unmoor";
import { expect } from "vitest";
import {
  added,
  answer,
  app,
  config,
  configMap,
  deleted,
  deregister,
  disk,
  edited,
  LABELS,
  menu,
  ownerReference,
  passed,
  role,
  settled,
  shop,
  shopWith,
  staged,
  table,
  web,
  withMetadata,
} from "./rig/index.ts";

const optionalStorage = shop({
  teardown: () => [
    stage("storage", matching(kinds.PersistentVolumeClaim, { matchLabels: LABELS }, { optional: true })),
  ],
});

const INVENTORY = "unmoor.dev/inventory.shop";
const renamingMenu = ({ metadata }) => ({
  metadata: { annotations: { [INVENTORY]: metadata.annotations[INVENTORY].replace("menu", "bill") } },
});

/** A pass that cannot find the child writes a valid inventory without it. */
const forgettingMenu = [
  withMetadata("Shop corner", { annotations: null }),
  passed({ refuse: { "list ConfigMap": answer(403, "forbidden") } }),
];

table([
  {
    name: "staged children earn a finalizer first, and those of later stages are held",
    fn: staged(),
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu in config, Deployment web in app]; +finalizer shop;
        +inventory; stages=[app, config]
      create Deployment web (child): +controller corner-1; mark shop.corner-1=[child, in app]; spec.replicas=1
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; hold=configmaps;
        mark shop.corner-1=[child, held, in config]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a protected parent at rest writes nothing",
    fn: staged(),
    given: [settled()],
    reply: "reconcile.completed",
  },
  {
    name: "stages without any children earn no finalizer",
    fn: shopWith([], { teardown: () => [app, config] }),
    steps: `
      patch Shop corner (inventory): +inventory; stages=[app, config]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "the finalizer goes once the last staged child has gone",
    fn: shopWith([], { teardown: () => [config] }),
    given: [settled({ fn: shopWith([menu], { teardown: () => [config] }) })],
    steps: `
      delete ConfigMap menu (no longer wanted): Background
      patch Shop corner (inventory): -children; -finalizer shop`,
    reply: "reconcile.completed",
  },
  {
    name: "a cleanup earns a witness, and then a finalizer",
    fn: shop({ teardown: () => [deregister] }),
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop; +inventory; stages=[deregister]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a child that the parent cannot own earns a witness and a last stage",
    fn: shopWith([role]),
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ClusterRole buyer in remaining-children, ConfigMap witness];
        +finalizer shop; +inventory; stages=[remaining-children]
      create ClusterRole buyer (child): mark shop.corner-1=[child, in remaining-children]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a witness that somebody deleted is made again",
    fn: shop({ teardown: () => [deregister] }),
    given: [settled(), deleted("ConfigMap witness")],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]`,
    reply: "reconcile.completed",
  },
  {
    name: "there is no finalizer while the witness is refused",
    fn: shop({ teardown: () => [deregister] }),
    refuse: { "create ConfigMap witness": answer(403, "quota exceeded") },
    steps: `
      create ConfigMap witness fails with 403
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "the witness and the finalizer go when teardown no longer has work",
    fn: shop(),
    given: [settled({ fn: shop({ teardown: () => [deregister] }) })],
    steps: `
      patch Shop corner (inventory): -stages
      delete ConfigMap witness (no longer wanted): Background
      patch Shop corner (inventory): -children; -finalizer shop`,
    reply: "reconcile.completed",
  },
  {
    name: "optional members earn nothing while there are none",
    fn: optionalStorage,
    steps: `
      patch Shop corner (inventory): +inventory; stages=[storage]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "optional members earn a finalizer once there is one",
    fn: optionalStorage,
    given: [settled(), added(disk)],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop`,
    reply: "reconcile.completed",
  },
  {
    name: "a lost inventory is rebuilt from the marks, so that an unwanted child is still pruned",
    fn: shopWith([web]),
    given: [settled({ fn: shopWith([web, menu]) }), withMetadata("Shop corner", { annotations: null })],
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu, Deployment web]; +inventory
      delete ConfigMap menu (no longer wanted): Background
      patch Shop corner (inventory): children=[Deployment web]`,
    reply: "reconcile.completed",
  },
  {
    name: "an inventory that was edited by hand is not believed",
    fn: shopWith([]),
    given: [
      added(configMap("bill", {}, { ownerReferences: [ownerReference("Shop", "corner")] })),
      settled({ fn: shopWith([menu]) }),
      edited("Shop corner", renamingMenu),
    ],
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]
      delete ConfigMap menu (no longer wanted): Background
      patch Shop corner (inventory): -children`,
    reply: "reconcile.completed",
  },
  {
    name: "an inventory is rebuilt when the watcher has seen more marks than it lists",
    fn: shopWith([]),
    given: [settled({ fn: shopWith([menu]) }), ...forgettingMenu],
    hints: { marked: 1 },
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]
      delete ConfigMap menu (no longer wanted): Background
      patch Shop corner (inventory): -children`,
    reply: "reconcile.completed",
  },
  {
    name: "a teardown that throws fails a live parent's pass before any child is made",
    fn: shopWith([menu], {
      teardown() {
        throw new Error("no plan");
      },
    }),
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: "no plan" },
  },
  {
    name: "two stages of one name fail the pass",
    fn: shop({ teardown: () => [app, app] }),
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: 'the stage name "app" is taken' },
  },
  {
    name: "a stage that deletes a kind which is only read fails the pass",
    fn: shop({ teardown: () => [stage("staff", named(kinds.Pod, "clerk"))] }),
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: 'Pod is not among the kinds that function shop declares in "manages"' },
  },
  {
    name: "a witness's name that is taken stops the pass",
    fn: shop({ teardown: () => [deregister] }),
    given: [added(configMap("corner-unmoor-66e607", {}))],
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: expect.stringContaining("without its witness") },
  },
  {
    name: "a teardown that follows from the status is protected before that is written",
    fn: shop({
      reconcile: () => ({ status: { visitors: 7 } }),
      teardown: ({ status }) => (status?.visitors ? [deregister] : []),
    }),
    steps: `
      patch Shop corner (inventory): +inventory
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop; stages=[deregister]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1; status.visitors=7`,
    reply: "reconcile.completed, again in 0 s",
  },
]);
