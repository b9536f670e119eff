import { child, kind, kinds } from "unmoor";
import { expect } from "vitest";
import {
  answer,
  app,
  config,
  configMap,
  deleted,
  deployment,
  disk,
  door,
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

const IMMUTABLE = { field: "spec.selector", message: "field is immutable" };
const NEGATIVE = { field: "spec.replicas", message: "must be positive" };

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

function claiming(storage) {
  const claim = { ...disk, spec: { resources: { requests: { storage } } } };
  return shopWith([child(claim, { replace: true })], { owns: [kinds.PersistentVolumeClaim] });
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
    name: "a refused child is reported, and holds up no other",
    fn: shopWith([web, menu]),
    refuse: { "create Deployment web": answer(422, "spec.selector is required") },
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu, Deployment web]; +inventory
      create Deployment web fails with 422
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      status Shop corner (report): Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
    data: { message: "Deployment town/web was refused: spec.selector is required" },
  },
  {
    name: "a server error about a child is an error to retry, and no refusal",
    fn: shopWith([web]),
    refuse: { "create Deployment web": answer(500, "etcd is full") },
    steps: `
      patch Shop corner (inventory): children=[Deployment web]; +inventory
      create Deployment web fails with 500
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a change to an immutable field is refused with a way out",
    fn: shopWith([deployment("web", 2)]),
    given: [settled({ fn: shopWith([web]) })],
    refuse: { "update Deployment web": answer(422, "it is invalid", IMMUTABLE) },
    steps: `
      update Deployment web fails with 422
      status Shop corner (report): Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
    data: { message: expect.stringContaining("delete Deployment town/web to have it made again") },
  },
  {
    name: "a child that may be replaced is deleted and made again when an immutable field changes",
    fn: shopWith([child(configMap("menu", { soup: "pea" }), { replace: true })]),
    given: [settled({ fn: shopWith([menu]) })],
    refuse: { "update ConfigMap menu": answer(422, "it is invalid", IMMUTABLE) },
    steps: `
      update ConfigMap menu fails with 422
      delete ConfigMap menu (replace: an immutable field changed): Background
      create ConfigMap menu (child): +controller corner-1; data.soup=pea; mark shop.corner-1=[child]`,
    reply: "reconcile.completed",
  },
  {
    name: "a replacement waits until the old child is gone",
    fn: shopWith([child(deployment("web", 2), { replace: true })]),
    given: [settled({ fn: shopWith([web]) })],
    refuse: { "update Deployment web": answer(422, "it is invalid", IMMUTABLE) },
    steps: `
      update Deployment web fails with 422
      delete Deployment web (replace: an immutable field changed): Foreground
      status Shop corner (report): Ready=False/ChildTerminating
      event Warning ChildTerminating on Shop corner`,
    reply: "reconcile.completed, ChildTerminating",
  },
  {
    name: "a child is not replaced while something else is wrong with its manifest",
    fn: shopWith([child(deployment("web", -1), { replace: true })]),
    given: [settled({ fn: shopWith([web]) })],
    refuse: {
      "update Deployment web": answer(422, "it is invalid", IMMUTABLE, NEGATIVE),
      "try Deployment web": answer(422, "it is invalid", NEGATIVE),
    },
    steps: `
      update Deployment web fails with 422
      status Shop corner (report): Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
  },
  {
    name: "a child of a kind that is not served holds up no other",
    fn: shopWith([object("example.dev/v1", "Till", "till"), menu], {
      owns: [kind("example.dev/v1", "Till"), kinds.ConfigMap],
    }),
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]; +inventory
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      status Shop corner (report): Ready=False/KindNotServed; Stalled=True/KindNotServed
      event Warning KindNotServed on Shop corner`,
    reply: "reconcile.failed, KindNotServed",
  },
  {
    name: "a child of an undeclared kind fails the pass before any child is made",
    fn: shopWith([menu, door]),
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: expect.stringContaining('Service is not among the kinds that function shop declares in "owns"') },
  },
  {
    name: "a child that is listed twice fails the pass",
    fn: shopWith([menu, menu]),
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: "ConfigMap town/menu is listed twice among the children" },
  },
  {
    name: "a child that sets its own finalizers fails the pass",
    fn: shopWith([configMap("menu", {}, { finalizers: ["example.dev/mine"] })]),
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: "ConfigMap menu sets metadata.finalizers, which the engine manages" },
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
    name: "a create that a terminating namespace forbids is an error to retry, and no refusal",
    fn: shopWith([menu]),
    given: [settled({ fn: shop() })],
    refuse: { "create ConfigMap menu": answer(403, "it is being terminated", { reason: "NamespaceTerminating" }) },
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]
      create ConfigMap menu fails with 403
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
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
  {
    name: "a claim that may be replaced stays when it may not shrink",
    fn: claiming("5Gi"),
    given: [settled({ fn: claiming("10Gi") })],
    refuse: {
      "update PersistentVolumeClaim disk": answer(422, "it is invalid", {
        field: "spec.resources.requests.storage",
        message: "field can not be less than status.capacity",
      }),
    },
    steps: `
      update PersistentVolumeClaim disk fails with 422
      status Shop corner (report): Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
  },
  {
    name: "it also stays when a quota refuses the new one",
    fn: claiming("20Gi"),
    given: [settled({ fn: claiming("10Gi") })],
    refuse: {
      "update PersistentVolumeClaim disk": answer(422, "it is invalid", IMMUTABLE),
      "try PersistentVolumeClaim disk": answer(403, "exceeded quota"),
    },
    steps: `
      update PersistentVolumeClaim disk fails with 422
      status Shop corner (report): Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
  },
]);
