// The holds on a live parent's members, and the finalizers on its inputs.
import { kinds, link, matching, named, need, stage } from "unmoor";
import {
  added,
  answer,
  app,
  aShop,
  clerk,
  config,
  configMap,
  deleted,
  deregister,
  disk,
  door,
  guarding,
  key,
  LABELS,
  menu,
  object,
  ownerReference,
  passed,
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

const selectingChild = shopWith([web, configMap("board", {}, { labels: LABELS })], {
  teardown: () => [app, stage("config", matching(kinds.ConfigMap, { matchLabels: LABELS }))],
});

const keeping = staged({ reconcile: () => ({ children: [web], keep: () => true }) });

const needingMenu = shopWith([menu], {
  needs: () => ({ menu: need(kinds.ConfigMap, "menu") }),
  teardown: () => [deregister],
});

table([
  {
    name: "a child that moves to the first stage loses its hold",
    fn: staged({ teardown: () => [config, app] }),
    given: [settled({ fn: staged() })],
    steps: `
      patch Shop corner (inventory): stages=[config, app]
      update Deployment web (manifest changed): hold=deployments; mark shop.corner-1=[child, held, in app]
      update ConfigMap menu (manifest changed): -hold; mark shop.corner-1=[child, in config]`,
    reply: "reconcile.completed",
  },
  {
    name: "members of later stages are held and inputs get a finalizer, after both are recorded",
    fn: guarding(),
    given: [added(door, disk, key)],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop;
        guarded=[PersistentVolumeClaim disk in storage, Secret key as key]; +inventory; stages=[traffic, storage]
      patch PersistentVolumeClaim disk (held for stage storage): hold=persistentvolumeclaims;
        mark shop.corner-1=[held, in storage]
      patch Secret key (needed by teardown): +finalizer shop.corner-1; mark shop.corner-1=[needed]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a parent is not Ready while an input that its teardown needs is missing",
    fn: guarding(),
    given: [added(key), settled({ fn: guarding({ needs: undefined }) }), deleted("Secret key")],
    steps: `
      status Shop corner (report): Ready=False/InputMissing; Stalled=True/InputMissing
      event Warning InputMissing on Shop corner`,
    reply: "reconcile.completed, InputMissing",
  },
  {
    name: "guards that are in place need no write",
    fn: guarding(),
    given: [added(door, disk, key), settled()],
    reply: "reconcile.completed",
  },
  {
    name: "a hold that somebody took off is put back",
    fn: guarding(),
    given: [
      added(key, disk),
      settled(),
      withMetadata("PersistentVolumeClaim disk", { labels: { "unmoor.dev/hold": null } }),
    ],
    steps: `
      patch PersistentVolumeClaim disk (held for stage storage): hold=persistentvolumeclaims`,
    reply: "reconcile.completed",
  },
  {
    name: "a member that is only awaited is not held",
    fn: shop({
      teardown: () => [traffic, stage("staff", matching(kinds.Pod, { matchLabels: LABELS }, { delete: false }))],
    }),
    given: [settled(), added(clerk)],
    reply: "reconcile.completed",
  },
  {
    name: "a member that something else controls is not held",
    fn: guarding(),
    given: [
      added(key),
      settled(),
      added(disk),
      withMetadata("PersistentVolumeClaim disk", { ownerReferences: [ownerReference("Chain", "chain", true)] }),
    ],
    reply: "reconcile.completed",
  },
  {
    name: "a member that is being deleted is not held",
    fn: guarding(),
    given: [
      added(key),
      settled(),
      added(disk),
      withMetadata("PersistentVolumeClaim disk", { finalizers: ["example.dev/slow"] }),
      deleted("PersistentVolumeClaim disk"),
    ],
    reply: "reconcile.completed",
  },
  {
    name: "a member that no longer matches is let go, and then forgotten",
    fn: guarding(),
    given: [added(key, disk), settled(), withMetadata("PersistentVolumeClaim disk", { labels: { shop: "market" } })],
    steps: `
      patch PersistentVolumeClaim disk (no longer guarded): -hold; -mark shop.corner-1
      patch Shop corner (inventory): guarded=[Secret key as key]`,
    reply: "reconcile.completed",
  },
  {
    name: "an input that is no longer needed loses its finalizer",
    fn: guarding({ needs: undefined }),
    given: [added(key), settled({ fn: guarding() })],
    steps: `
      patch Secret key (no longer guarded): -finalizer shop.corner-1; -mark shop.corner-1
      patch Shop corner (inventory): -guarded`,
    reply: "reconcile.completed",
  },
  {
    name: "letting go of a member leaves another parent's hold",
    fn: guarding({ teardown: () => [traffic] }),
    given: [
      added(key, disk, aShop("market")),
      settled({ fn: guarding() }),
      settled({ fn: guarding(), of: "Shop market" }),
    ],
    steps: `
      patch Shop corner (inventory): stages=[traffic]
      patch PersistentVolumeClaim disk (no longer guarded): -mark shop.corner-1
      patch Shop corner (inventory): guarded=[Secret key as key]`,
    reply: "reconcile.completed",
  },
  {
    name: "a needed input that somebody deletes keeps its finalizer",
    fn: guarding(),
    given: [added(key), settled(), deleted("Secret key")],
    reply: "reconcile.completed",
  },
  {
    name: "a new child that may be needed asks for another pass",
    fn: needingMenu,
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness, ConfigMap menu]; +finalizer shop; +inventory;
        stages=[deregister]
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      patch Shop corner (inventory): guarded=[ConfigMap menu as menu]
      patch ConfigMap menu (needed by teardown): +finalizer shop.corner-1
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed, again in 0 s",
  },
  {
    name: "a needed child is at rest after the pass that made it",
    fn: needingMenu,
    given: [passed()],
    reply: "reconcile.completed",
  },
  {
    name: "a needed child that somebody deletes is let go, so that it can be made again",
    fn: needingMenu,
    given: [settled(), deleted("ConfigMap menu")],
    steps: `
      patch ConfigMap menu (needed by teardown): -finalizer shop.corner-1
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      patch ConfigMap menu (needed by teardown): +finalizer shop.corner-1`,
    reply: "reconcile.completed",
  },
  {
    name: "a held member of a kind that is no longer declared is let go",
    fn: shop({ manages: [kinds.Service], teardown: () => [traffic] }),
    given: [added(key, disk), settled({ fn: guarding() })],
    steps: `
      patch PersistentVolumeClaim disk (its kind is no longer declared): -hold; -mark shop.corner-1
      patch Shop corner (inventory): guarded=[Secret key as key]; stages=[traffic]
      patch Secret key (no longer guarded): -finalizer shop.corner-1; -mark shop.corner-1
      patch Shop corner (inventory): -guarded`,
    reply: "reconcile.completed",
  },
  {
    name: "a child of a kind that is no longer declared loses its hold, and is not deleted",
    fn: shopWith([web], { owns: [kinds.Deployment], teardown: () => [app] }),
    given: [settled({ fn: staged() })],
    steps: `
      patch ConfigMap menu (its kind is no longer declared): -hold; mark shop.corner-1=[child, in config]
      event Warning LeftBehind on Shop corner
      patch Shop corner (inventory): children=[Deployment web in app]; stages=[app]`,
    reply: "reconcile.completed",
  },
  {
    name: "an undeclared kind that may no longer be read is forgotten",
    fn: shop({ manages: [kinds.Service], teardown: () => [traffic] }),
    given: [added(key, disk), settled({ fn: guarding() })],
    refuse: { "get PersistentVolumeClaim disk": answer(403, "forbidden") },
    steps: `
      event Warning LeftBehind on Shop corner
      patch Shop corner (inventory): guarded=[Secret key as key]; stages=[traffic]
      patch Secret key (no longer guarded): -finalizer shop.corner-1; -mark shop.corner-1
      patch Shop corner (inventory): -guarded`,
    reply: "reconcile.completed",
  },
  {
    name: "a needed child that is deleted in a terminating namespace keeps its finalizer",
    fn: needingMenu,
    given: [settled(), terminating("town"), deleted("ConfigMap menu")],
    hints: { namespaceActive: true },
    steps: `
      delete Shop corner (its namespace is terminating): Background`,
    reply: "reconcile.completed, NamespaceTerminating, again in 0 s",
  },
  {
    name: "what reconcile links is held for a stage that its status brings, although it has listed those before",
    fn: shop({
      teardown: ({ status }) => (status?.visitors ? [traffic, storage] : []),
      async reconcile(_shop, { list, read }) {
        await list(kinds.PersistentVolumeClaim, { matchLabels: LABELS });
        return { actions: [link(await read(kinds.PersistentVolumeClaim, "spare"), LABELS)], status: { visitors: 1 } };
      },
    }),
    given: [added(object("v1", "PersistentVolumeClaim", "spare"))],
    steps: `
      patch Shop corner (inventory): +inventory
      patch PersistentVolumeClaim spare (link): labels.shop=corner; +owner corner-1
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop;
        guarded=[PersistentVolumeClaim spare in storage]; stages=[traffic, storage]
      patch PersistentVolumeClaim spare (held for stage storage): hold=persistentvolumeclaims;
        mark shop.corner-1=[held, in storage]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1; status.visitors=1`,
    reply: "reconcile.completed, again in 0 s",
  },
  {
    name: "the first stage is not read while the parent lives",
    fn: shop({ teardown: () => [traffic, storage] }),
    given: [added(disk), settled()],
    refuse: { "list Service": answer(403, "forbidden") },
    reply: "reconcile.completed",
  },
  {
    name: "a child that a later stage selects by name is held from the start",
    fn: shopWith([web, menu], { teardown: () => [app, stage("config", named(kinds.ConfigMap, "menu"))] }),
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness, ConfigMap menu, Deployment web in app];
        +finalizer shop; +inventory; stages=[app, config]
      create Deployment web (child): +controller corner-1; mark shop.corner-1=[child, in app]; spec.replicas=1
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; hold=configmaps;
        mark shop.corner-1=[child, held, in config]
      patch Shop corner (inventory): guarded=[ConfigMap menu in config]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a child that a later stage selects by label gets its hold back",
    fn: selectingChild,
    given: [settled(), withMetadata("ConfigMap board", { labels: { "unmoor.dev/hold": null } })],
    steps: `
      update ConfigMap board (changed by somebody else): hold=configmaps`,
    reply: "reconcile.completed",
  },
  {
    name: "a child that is kept without being listed is held once it is in a later stage",
    fn: keeping,
    given: [settled({ fn: shopWith([web, menu]) })],
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu in config, Deployment web in app]; +finalizer shop;
        stages=[app, config]
      update Deployment web (manifest changed): mark shop.corner-1=[child, in app]
      patch ConfigMap menu (held for stage config): hold=configmaps; mark shop.corner-1=[child, held, in config]`,
    reply: "reconcile.completed",
  },
  {
    name: "such a child needs no further write",
    fn: keeping,
    given: [settled({ fn: shopWith([web, menu]) }), passed()],
    reply: "reconcile.completed",
  },
  {
    name: "a paused parent's children are held once they are in a later stage",
    fn: staged({ paused: () => "by hand" }),
    given: [settled({ fn: shopWith([web, menu]) })],
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu in config, Deployment web in app]; +finalizer shop;
        stages=[app, config]
      patch ConfigMap menu (held for stage config): hold=configmaps; mark shop.corner-1=[child, held, in config]
      status Shop corner (report): Paused=True/Paused
      event Normal Paused on Shop corner`,
    reply: "reconcile.completed",
  },
]);
