import { edit, editStatus, kinds, link, remove } from "unmoor";
import { expect } from "vitest";
import {
  added,
  answer,
  aShop,
  deleted,
  deregister,
  disk,
  door,
  guarding,
  key,
  LABELS,
  menu,
  outside,
  settled,
  shop,
  shopWith,
  table,
  web,
  withMetadata,
} from "./rig/index.ts";

/** A shop that acts on the Service `door`. */
const acting = (actions, list?) =>
  shop({
    reconcile: async (_shop, { read }) => ({ children: list, actions: actions(await read(kinds.Service, "door")) }),
  });

async function register(_shop, { call }) {
  await call("register", () => outside("register"));
}

table([
  {
    name: "actions follow the children, in the order given",
    fn: acting(
      (service) => [edit(service, { spec: { type: "NodePort" } }), editStatus(service, { ready: true })],
      [menu],
    ),
    given: [added(door)],
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]; +inventory
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      patch Service door (edit): spec.type=NodePort
      status Service door (edit): status.ready=true
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "an edit that would change nothing is not sent",
    fn: acting((service) => [edit(service, { metadata: { labels: LABELS } })]),
    given: [added(door), settled({ fn: shop() })],
    reply: "reconcile.completed",
  },
  {
    name: "a link makes the parent an owner that does not control",
    fn: acting((service) => [link(service, { linked: "yes" })]),
    given: [added(door), settled({ fn: shop() })],
    steps: `
      patch Service door (link): labels.linked=yes; +owner corner-1`,
    reply: "reconcile.completed",
  },
  {
    name: "a link replaces the reference to an earlier parent of the same name",
    fn: acting((service) => [link(service)]),
    given: [added(door), settled(), deleted("Shop corner"), added(aShop("corner")), settled({ fn: shop() })],
    steps: `
      patch Service door (link): -owner corner-1; +owner corner-2`,
    reply: "reconcile.completed",
  },
  {
    name: "a removal deletes in the background",
    fn: acting((service) => [remove(service)]),
    given: [added(door), settled({ fn: shop() })],
    steps: `
      delete Service door (asked for): Background`,
    reply: "reconcile.completed",
  },
  {
    name: "an object that is being deleted is not removed again",
    fn: acting((service) => [remove(service)]),
    given: [
      added(door),
      settled({ fn: shop() }),
      withMetadata("Service door", { finalizers: ["example.dev/slow"] }),
      deleted("Service door"),
    ],
    reply: "reconcile.completed",
  },
  {
    name: "a function may edit its own object",
    fn: shop({ reconcile: (parent) => ({ actions: [edit(parent, { metadata: { labels: { seen: "yes" } } })] }) }),
    steps: `
      patch Shop corner (inventory): +inventory
      patch Shop corner (edit): labels.seen=yes
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "an edit of the parent's own spec is pointed out to the watcher",
    fn: shop({ owns: [], reconcile: (parent) => ({ actions: [edit(parent, { spec: { size: 2 } })] }) }),
    steps: `
      patch Shop corner (edit): spec.size=2
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
    data: { writes: [{ ownSpec: true }, { verb: "status" }] },
  },
  {
    name: "an action on a kind that is only read fails the pass",
    fn: shop({ reconcile: async (_shop, { read }) => ({ actions: [remove(await read(kinds.Secret, "key"))] }) }),
    given: [added(key), settled({ fn: shop() })],
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: 'Secret is not among the kinds that function shop declares in "manages"' },
  },
  {
    name: "a call waits for the witness and the finalizer",
    fn: shop({ reconcile: register, teardown: () => [deregister] }),
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop; +inventory; stages=[deregister]
      call register
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a call is not made while the finalizer cannot be added",
    fn: shop({ reconcile: register, teardown: () => [deregister] }),
    refuse: { "patch Shop corner": answer(403, "a webhook says no") },
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner fails with 403
      patch Shop corner fails with 403
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a call by a function without a teardown needs no finalizer",
    fn: shop({ reconcile: register, owns: [] }),
    steps: `
      call register
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a reconcile that throws leaves the children as they are",
    fn: shop({ reconcile: () => Promise.reject(new Error("the till is jammed")) }),
    given: [settled({ fn: shopWith([menu]) })],
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: "the till is jammed" },
  },
  {
    name: "a reconcile that throws on the first pass still gets its finalizer and guards",
    fn: guarding({ reconcile: () => Promise.reject(new Error("the till is jammed")) }),
    given: [added(disk, key)],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop;
        guarded=[PersistentVolumeClaim disk in storage, Secret key as key]; +inventory; stages=[traffic, storage]
      patch PersistentVolumeClaim disk (held for stage storage): hold=persistentvolumeclaims;
        mark shop.corner-1=[held, in storage]
      patch Secret key (needed by teardown): +finalizer shop.corner-1; mark shop.corner-1=[needed]
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "an outcome with an error is applied, prunes nothing, and then fails",
    fn: shop({ reconcile: () => ({ children: [web], error: new Error("the till is jammed") }) }),
    given: [settled({ fn: shopWith([menu]) })],
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu, Deployment web]
      create Deployment web (child): +controller corner-1; mark shop.corner-1=[child]; spec.replicas=1
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "an outcome with an unknown field fails the pass",
    fn: shop({ reconcile: () => ({ childs: [menu] }) }),
    given: [settled({ fn: shop() })],
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: 'reconcile returned "childs", which is not part of an outcome' },
  },
  {
    name: "reading an undeclared kind fails the pass",
    fn: shop({ reconcile: async (_shop, { list }) => void (await list(kinds.Namespace)) }),
    given: [settled({ fn: shop() })],
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: 'Namespace is not among the kinds that function shop declares in "reads"' },
  },
  {
    name: "what the function reads wakes it, and its delay is passed on",
    fn: shop({
      async reconcile(_shop, { read }) {
        await read(kinds.Secret, "key");
        return { requeueAfterSeconds: 60 };
      },
    }),
    given: [settled()],
    reply: "reconcile.completed, again in 60 s",
    data: { wakeOn: [{ group: "", kind: "Secret", namespace: "town", names: ["key"] }] },
  },
  {
    name: "a Secret's value is kept out of the reply",
    fn: shop({
      async reconcile(_shop, { read }) {
        throw new Error(`bad token ${(await read(kinds.Secret, "key")).data.token}`);
      },
    }),
    given: [added(key), settled({ fn: shop() })],
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: expect.not.stringContaining(key.data.token) },
  },
  {
    name: "an object in another namespace cannot be linked",
    fn: shop({
      reconcile: async (_shop, { read }) => ({
        actions: [link(await read(kinds.Service, "door", { namespace: "city" }))],
      }),
    }),
    given: [added({ ...door, metadata: { namespace: "city", name: "door" } }), settled({ fn: shop() })],
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: "Service city/door is outside the parent's namespace, so it cannot be linked" },
  },
  {
    name: "a member that a link has made is held in the same pass",
    fn: guarding({
      reconcile: async (_shop, { read }) => ({
        actions: [link(await read(kinds.PersistentVolumeClaim, "disk"), LABELS)],
      }),
    }),
    given: [added(key, { ...disk, metadata: { namespace: "town", name: "disk" } }), settled({ fn: guarding() })],
    steps: `
      patch PersistentVolumeClaim disk (link): labels.shop=corner; +owner corner-1
      patch Shop corner (inventory): guarded=[PersistentVolumeClaim disk in storage, Secret key as key]
      patch PersistentVolumeClaim disk (held for stage storage): hold=persistentvolumeclaims;
        mark shop.corner-1=[held, in storage]`,
    reply: "reconcile.completed",
  },
  {
    name: "after a refused action the other edits go on, and nothing is removed",
    fn: shop({
      reconcile: async (_shop, { read }) => ({
        actions: [
          link(await read(kinds.Service, "door"), { team: "tea" }),
          link(await read(kinds.PersistentVolumeClaim, "disk"), { team: "tea" }),
          remove(await read(kinds.Service, "door")),
        ],
      }),
    }),
    given: [added(door, disk), settled({ fn: shop() })],
    refuse: { "patch Service door": answer(403, "a webhook says no") },
    steps: `
      patch Service door fails with 403
      patch PersistentVolumeClaim disk (link): labels.team=tea; +owner corner-1
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
]);
