// How children are made, repaired and updated.
import { child, kinds } from "unmoor";
import { expect } from "vitest";
import {
  app,
  config,
  configMap,
  deleted,
  edited,
  later,
  menu,
  object,
  passed,
  settled,
  shop,
  shopWith,
  table,
  web,
  withMetadata,
} from "./rig/index.ts";

/** As if the object had been made by a POST. */
const asPlainUpdate = ({ metadata }) => ({
  metadata: { managedFields: metadata.managedFields.map((entry) => ({ ...entry, operation: "Update" })) },
});

/** Gives another manifest on every pass. */
function restless() {
  let count = 0;
  return shop({ reconcile: () => ({ children: [configMap("menu", { count: String(++count) })] }) });
}

/** Gives the same list in another order on every pass. */
function shuffling() {
  const args = ["--fast", "--quiet"];
  return shop({ reconcile: () => ({ children: [{ ...web, spec: { args: [...args.reverse()] } }] }) });
}

table([
  {
    name: "a new parent records its children before it creates them, in the order given",
    fn: shopWith([web, menu]),
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu, Deployment web]; +inventory
      create Deployment web (child): +controller corner-1; mark shop.corner-1=[child]; spec.replicas=1
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a parent at rest writes nothing",
    fn: shopWith([web, menu]),
    given: [settled()],
    reply: "reconcile.completed",
  },
  {
    name: "listing the same children in another order writes nothing",
    fn: shopWith([menu, web]),
    given: [settled({ fn: shopWith([web, menu]) })],
    reply: "reconcile.completed",
  },
  {
    name: "a child that somebody deleted is made again",
    fn: shopWith([web, menu]),
    given: [settled(), deleted("ConfigMap menu")],
    steps: `
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]`,
    reply: "reconcile.completed",
  },
  {
    name: "a field that somebody changed is put back",
    fn: shopWith([web]),
    given: [settled(), edited("Deployment web", { spec: { replicas: 5 } })],
    steps: `
      update Deployment web (changed by somebody else): spec.replicas=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a field that somebody added is theirs",
    fn: shopWith([web]),
    given: [settled(), edited("Deployment web", { spec: { paused: true } })],
    reply: "reconcile.completed",
  },
  {
    name: "a child that is not to be repaired keeps other people's edits",
    fn: shopWith([child(web, { repair: false })]),
    given: [settled(), edited("Deployment web", { spec: { replicas: 5 } })],
    reply: "reconcile.completed",
  },
  {
    name: "a child that is not to be repaired still gets its owner back",
    fn: shopWith([child(web, { repair: false })]),
    given: [settled(), withMetadata("Deployment web", { ownerReferences: null })],
    steps: `
      update Deployment web (changed by somebody else): +controller corner-1`,
    reply: "reconcile.completed",
  },
  {
    name: "a changed manifest is applied, and a dropped field goes",
    fn: shopWith([configMap("menu", { pie: "plum" })]),
    given: [settled({ fn: shopWith([menu]) })],
    steps: `
      update ConfigMap menu (manifest changed): data.pie=plum; -data.soup; mark shop.corner-1=[child, rewrite 1]`,
    reply: "reconcile.completed",
  },
  {
    name: "a ConfigMap whose fields are recorded as a plain update is taken over before a field is dropped",
    fn: shopWith([configMap("menu", { pie: "plum" })]),
    given: [settled({ fn: shopWith([menu]) }), edited("ConfigMap menu", asPlainUpdate)],
    steps: `
      patch ConfigMap menu (set right who manages its fields)
      update ConfigMap menu (manifest changed): data.pie=plum; -data.soup; mark shop.corner-1=[child, rewrite 1]`,
    reply: "reconcile.completed",
  },
  {
    name: "a ConfigMap whose fields are recorded as a plain update needs no write at rest",
    fn: shopWith([menu]),
    given: [settled(), edited("ConfigMap menu", asPlainUpdate)],
    reply: "reconcile.completed",
  },
  {
    name: "a child that is not to be controlled gets a plain owner",
    fn: shopWith([child(menu, { controller: false })]),
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]; +inventory
      create ConfigMap menu (child): data.soup=leek; mark shop.corner-1=[child]; +owner corner-1
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a child that is being deleted is waited for, which is no failure",
    fn: shopWith([menu]),
    given: [settled(), withMetadata("ConfigMap menu", { finalizers: ["example.dev/slow"] }), deleted("ConfigMap menu")],
    steps: `
      status Shop corner (report): Ready=False/ChildTerminating
      event Warning ChildTerminating on Shop corner`,
    reply: "reconcile.completed, ChildTerminating",
    data: { wakeOn: [{ kind: "ConfigMap", names: ["menu"] }] },
  },
  {
    name: "a child that is rewritten with no input changed has its rewrites counted",
    fn: restless(),
    given: [passed(), passed(), passed()],
    steps: `
      update ConfigMap menu (manifest changed): data.count=4; mark shop.corner-1=[child, rewrite 3]`,
    reply: "reconcile.completed",
  },
  {
    name: "after three such rewrites in quick succession the child is left as it is",
    fn: restless(),
    given: [passed(), passed(), passed(), passed()],
    steps: `
      status Shop corner (report): Ready=False/UnstableChild; Stalled=True/UnstableChild
      event Warning UnstableChild on Shop corner`,
    reply: "reconcile.failed, UnstableChild",
    data: { message: expect.stringContaining("data.count keeps changing") },
  },
  {
    name: "rewrites that are far apart are not counted together",
    fn: restless(),
    given: [passed(), passed(), passed(), later(11)],
    steps: `
      update ConfigMap menu (manifest changed): data.count=4; mark shop.corner-1=[child, rewrite 1]`,
    reply: "reconcile.completed",
  },
  {
    name: "the rewriting resumes when an input changes",
    fn: restless(),
    given: [passed(), passed(), passed(), passed(), passed(), edited("Shop corner", { spec: { size: 2 } })],
    steps: `
      update ConfigMap menu (manifest changed): data.count=6; mark shop.corner-1=[child, rewrite 1]
      status Shop corner (report): Ready=True/Reconciled; -Stalled; status.observedGeneration=2`,
    reply: "reconcile.completed",
  },
  {
    name: "the rewriting resumes after five minutes",
    fn: restless(),
    given: [passed(), passed(), passed(), passed(), passed(), later(301)],
    steps: `
      update ConfigMap menu (manifest changed): data.count=6; mark shop.corner-1=[child, rewrite 1]
      status Shop corner (report): Ready=True/Reconciled; -Stalled`,
    reply: "reconcile.completed",
  },
  {
    name: "a list that only changes its order is braked however far apart the rewrites are",
    fn: shuffling(),
    given: [passed(), later(60), passed(), later(60), passed(), later(60), passed(), later(60)],
    steps: `
      status Shop corner (report): Ready=False/UnstableChild; Stalled=True/UnstableChild
      event Warning UnstableChild on Shop corner`,
    reply: "reconcile.failed, UnstableChild",
  },
  {
    name: "a Secret's stringData is applied as data",
    fn: shopWith([object("v1", "Secret", "key", {}, { stringData: { word: "sesame" } })], { owns: [kinds.Secret] }),
    given: [settled({ fn: shop() })],
    steps: `
      patch Shop corner (inventory): children=[Secret key]
      create Secret key (child): +controller corner-1; data.word=c2VzYW1l; mark shop.corner-1=[child]`,
    reply: "reconcile.completed",
  },
  {
    name: "a child in another namespace gets no owner and no hold",
    fn: shopWith([configMap("menu", menu.data, { namespace: "city" })], { teardown: () => [app, config] }),
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap city/menu in config, ConfigMap witness]; +finalizer shop;
        +inventory; stages=[app, config]
      create ConfigMap city/menu (child): data.soup=leek; mark shop.corner-1=[child, in config]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
]);
