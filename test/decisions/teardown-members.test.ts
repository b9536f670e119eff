// Which objects a stage deletes, waits for or leaves alone.
import { child, children, kind, kinds, matching, named, need, stage } from "unmoor";
import { expect } from "vitest";
import {
  added,
  answer,
  app,
  aShop,
  clerk,
  config,
  deleted,
  deployment,
  deregister,
  disk,
  door,
  guarding,
  key,
  LABELS,
  menu,
  ownerReference,
  settled,
  shop,
  shopWith,
  staged,
  storage,
  table,
  terminating,
  traffic,
  web,
  withMetadata,
} from "./rig/index.ts";

const Till = kind("example.dev/v1", "Till");

const awaiting = shop({
  teardown: () => [stage("staff", matching(kinds.Pod, { matchLabels: LABELS }, { delete: false }))],
});
const sharing = (stages) => shopWith([child(menu, { shared: true })], { teardown: () => stages });
const tills = (options) => shop({ manages: [Till], teardown: () => [stage("tills", named(Till, "till", options))] });

table([
  {
    name: "G3: a later stage is listed after the earlier one is over, although a hook has listed it before",
    fn: shop({
      teardown: () => [traffic, storage],
      whileDeleting: (_shop, { list }) => list(kinds.PersistentVolumeClaim, { matchLabels: LABELS }).then(() => ({})),
    }),
    given: [settled(), deleted("Shop corner")],
    meanwhile: { "list Service": added(disk) },
    steps: `
      delete PersistentVolumeClaim disk (stage storage): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a stage deletes all its members together",
    fn: shop({ teardown: () => [stage("all", [...traffic.members, ...storage.members])] }),
    given: [added(door, disk), settled(), deleted("Shop corner")],
    steps: `
      delete Service door (stage all): Background
      delete PersistentVolumeClaim disk (stage all): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a stage may name some children, and choose how they are deleted",
    fn: shopWith([web, deployment("db", 1)], {
      teardown: () => [stage("web", children(kinds.Deployment, ["web"], { propagation: "Background" })), app],
    }),
    given: [settled(), deleted("Shop corner")],
    steps: `
      delete Deployment web (stage web): Background`,
    reply: "teardown.stage.completed, stage web",
  },
  {
    name: "a stage leaves the objects that its test rules out",
    fn: shop({
      teardown: () => [
        stage("traffic", named(kinds.Service, "door", { where: ({ spec }) => spec?.type === "LoadBalancer" })),
      ],
    }),
    given: [added(door), settled(), deleted("Shop corner")],
    steps: `
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a child that another controller has taken is not deleted",
    fn: staged(),
    given: [
      settled(),
      withMetadata("Deployment web", { ownerReferences: [ownerReference("Chain", "chain", true)] }),
      deleted("Shop corner"),
    ],
    steps: `
      delete ConfigMap menu (stage config): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "awaited members are waited for, and not deleted",
    fn: awaiting,
    given: [added(clerk), settled(), deleted("Shop corner")],
    steps: `
      status Shop corner (report): Deleting=True/WaitingForStaffDeletion; Ready=False/Deleting
      event Normal WaitingForStaffDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=staff`,
    reply: "teardown.waiting, WaitingForStaffDeletion, stage staff, again in 30 s",
    data: { wakeOn: expect.arrayContaining([{ group: "", kind: "Pod", namespace: "town", names: ["clerk"] }]) },
  },
  {
    name: "awaited members are deleted in a terminating namespace",
    fn: awaiting,
    given: [added(clerk), settled(), terminating("town"), deleted("Shop corner")],
    steps: `
      delete Pod clerk (stage staff): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a refused delete fails the stage, and keeps the finalizer",
    fn: staged(),
    given: [settled(), deleted("Shop corner")],
    refuse: { "delete Deployment web": answer(403, "a webhook says no") },
    steps: `
      delete Deployment web fails with 403
      status Shop corner (report): Deleting=True/InternalError; Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner
      patch Shop corner (teardown progress): waiting=app`,
    reply: "reconcile.failed, ReconcileError, stage app",
  },
  {
    name: "members that cannot be listed are not taken for absent",
    fn: guarding(),
    given: [added(key, disk), settled(), deleted("Shop corner")],
    refuse: { "list Service": answer(403, "forbidden") },
    steps: `
      status Shop corner (report): Deleting=True/InternalError; Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner
      patch Shop corner (teardown progress): waiting=traffic`,
    reply: "reconcile.failed, ReconcileError, stage traffic",
  },
  {
    name: "a kind that is not served has no members",
    fn: tills({}),
    given: [settled(), deleted("Shop corner")],
    steps: `
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a required kind that is not served stops its stage",
    fn: tills({ kindRequired: true }),
    given: [settled(), deleted("Shop corner")],
    steps: `
      status Shop corner (report): Deleting=True/InternalError; Ready=False/KindNotServed; Stalled=True/KindNotServed
      event Warning KindNotServed on Shop corner
      patch Shop corner (teardown progress): waiting=tills`,
    reply: "reconcile.failed, KindNotServed, stage tills",
  },
  {
    name: "a member that stays only as this teardown's input counts as absent",
    fn: shopWith([menu], { needs: () => ({ menu: need(kinds.ConfigMap, "menu") }), teardown: () => [config] }),
    given: [settled(), deleted("Shop corner")],
    steps: `
      delete ConfigMap menu (stage config): Background
      patch ConfigMap menu (teardown is over): -finalizer shop.corner-1
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a shared child in a stage is left to its other parent",
    fn: sharing([config]),
    given: [added(aShop("market")), settled({ of: "Shop market" }), settled(), deleted("Shop corner")],
    steps: `
      update ConfigMap menu (stage config: shared): +half of the mark shop.corner-1; -mark shop.corner-1
      patch ConfigMap menu (stage config: shared): -half of the mark shop.corner-1; -owner corner-1
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a shared child goes with its last parent",
    fn: sharing([config]),
    given: [settled(), deleted("Shop corner")],
    steps: `
      delete ConfigMap menu (stage config): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a shared child in no stage loses this parent's mark at the end",
    fn: sharing([deregister]),
    given: [added(aShop("market")), settled({ of: "Shop market" }), settled(), deleted("Shop corner")],
    steps: `
      call deregister
      update ConfigMap menu (teardown is over: shared): +half of the mark shop.corner-1; -mark shop.corner-1
      patch ConfigMap menu (teardown is over: shared): -half of the mark shop.corner-1
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a stage deletes the members that its test picks, and waits for the others",
    fn: shop({
      teardown: () => [
        stage(
          "traffic",
          matching(kinds.Service, { matchLabels: LABELS }, { delete: ({ metadata }) => metadata.name === "door" }),
        ),
      ],
    }),
    given: [added(door, { ...door, metadata: { ...door.metadata, name: "gate" } }), settled(), deleted("Shop corner")],
    steps: `
      delete Service door (stage traffic): Background
      status Shop corner (report): Deleting=True/WaitingForTrafficDeletion; Ready=False/Deleting
      event Normal WaitingForTrafficDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=traffic`,
    reply: "teardown.waiting, WaitingForTrafficDeletion, stage traffic, again in 30 s",
    data: { blockers: [{ name: "gate" }] },
  },
  {
    name: "one refused delete does not keep a stage from its other members",
    fn: shop({ teardown: () => [stage("all", [...traffic.members, ...storage.members])] }),
    given: [added(door, disk), settled(), deleted("Shop corner")],
    refuse: { "delete Service door": answer(403, "a webhook says no") },
    steps: `
      delete Service door fails with 403
      delete PersistentVolumeClaim disk (stage all): Background
      status Shop corner (report): Deleting=True/InternalError; Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner
      patch Shop corner (teardown progress): waiting=all`,
    reply: "reconcile.failed, ReconcileError, stage all",
  },
  {
    name: "a held member of a kind that is no longer declared is let go before the stages run",
    fn: shop({ manages: [kinds.Service], teardown: () => [traffic] }),
    given: [added(door, disk), settled({ fn: guarding() }), deleted("Shop corner")],
    steps: `
      patch PersistentVolumeClaim disk (its kind is no longer declared): -hold; -mark shop.corner-1
      patch Shop corner (inventory): -guarded; stages=[traffic]
      delete Service door (stage traffic): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "members are found although the version that their stage names is no longer served",
    fn: shop({ teardown: () => [stage("traffic", named(kind("v0", "Service"), "door")), storage] }),
    given: [added(door, disk), settled(), deleted("Shop corner")],
    steps: `
      delete Service door (stage traffic): Background`,
    reply: "teardown.stage.completed, stage traffic",
  },
  {
    name: "members that the function has to test in such a version stop their stage",
    fn: shop({ teardown: () => [stage("traffic", named(kind("v0", "Service"), "door", { where: Boolean })), storage] }),
    given: [added(door, disk), settled(), deleted("Shop corner")],
    steps: `
      status Shop corner (report): Deleting=True/InternalError; Ready=False/KindNotServed; Stalled=True/KindNotServed
      event Warning KindNotServed on Shop corner
      patch Shop corner (teardown progress): waiting=traffic`,
    reply: "reconcile.failed, KindNotServed, stage traffic",
  },
]);
