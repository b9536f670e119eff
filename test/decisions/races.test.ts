import {
  added,
  answer,
  deleted,
  deployment,
  deregister,
  door,
  edited,
  menu,
  ownerReference,
  settled,
  shop,
  shopWith,
  staged,
  table,
  traffic,
  web,
  withMetadata,
} from "./rig/index.ts";

table([
  {
    name: "a parent that changed before its inventory was written makes the pass start again",
    fn: shopWith([menu]),
    meanwhile: { "patch Shop corner": withMetadata("Shop corner", { labels: { seen: "yes" } }) },
    steps: `
      patch Shop corner fails with 409
      patch Shop corner (inventory): children=[ConfigMap menu]; +inventory
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a finalizer that somebody adds meanwhile is not overwritten",
    fn: shop({ teardown: () => [deregister] }),
    given: [settled(), deleted("Shop corner")],
    meanwhile: {
      "patch Shop corner": withMetadata("Shop corner", { finalizers: ["example.dev/other", "unmoor.dev/shop"] }),
    },
    steps: `
      call deregister
      patch Shop corner fails with 409
      status Shop corner (report): Deleting=True/DeletionCompleted; Ready=False/Deleting
      event Normal DeletionCompleted on Shop corner
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a child that changed before its update is planned again",
    fn: shopWith([deployment("web", 2)]),
    given: [settled({ fn: shopWith([web]) })],
    meanwhile: { "update Deployment web": edited("Deployment web", { spec: { paused: true } }) },
    steps: `
      update Deployment web fails with 409
      update Deployment web (manifest changed): mark shop.corner-1=[child, rewrite 1]; spec.replicas=2`,
    reply: "reconcile.completed",
  },
  {
    name: "a child that vanished before its update is created, and not applied blindly",
    fn: shopWith([deployment("web", 2)]),
    given: [settled({ fn: shopWith([web]) })],
    meanwhile: { "update Deployment web": deleted("Deployment web") },
    steps: `
      update Deployment web fails with 409
      create Deployment web (child): +controller corner-1; mark shop.corner-1=[child]; spec.replicas=2`,
    reply: "reconcile.completed",
  },
  {
    name: "a name that is taken just before the create is not taken over",
    fn: shopWith([menu]),
    given: [settled({ fn: shopWith([]) })],
    meanwhile: { "create ConfigMap menu": added(menu) },
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]
      create ConfigMap menu fails with 409
      status Shop corner (report): Ready=False/ChildConflict; Stalled=True/ChildConflict
      event Warning ChildConflict on Shop corner`,
    reply: "reconcile.failed, ChildConflict",
  },
  {
    name: "a child that is handed to another controller just before its delete is spared",
    fn: shopWith([]),
    given: [settled({ fn: shopWith([menu]) })],
    meanwhile: {
      "delete ConfigMap menu": withMetadata("ConfigMap menu", {
        ownerReferences: [ownerReference("Chain", "chain", true)],
      }),
    },
    steps: `
      delete ConfigMap menu fails with 409
      patch Shop corner (inventory): -children`,
    reply: "reconcile.completed",
  },
  {
    name: "a member that stops matching just before its delete is spared",
    fn: shop({ teardown: () => [traffic] }),
    given: [added(door), settled(), deleted("Shop corner")],
    meanwhile: { "delete Service door": withMetadata("Service door", { labels: null }) },
    steps: `
      delete Service door fails with 409
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a pass gives up after six conflicts",
    fn: shopWith([menu]),
    refuse: { "patch Shop corner": answer(409, "the object has been modified") },
    steps: `
      patch Shop corner fails with 409
      patch Shop corner fails with 409
      patch Shop corner fails with 409
      patch Shop corner fails with 409
      patch Shop corner fails with 409
      patch Shop corner fails with 409`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a missing child is not made again once the parent's deletion has begun",
    fn: staged(),
    given: [settled(), deleted("Deployment web")],
    meanwhile: { reconcile: deleted("Shop corner") },
    steps: `
      delete ConfigMap menu (stage config): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a child is not written from a spec that has changed since",
    fn: shop({ reconcile: ({ spec }) => ({ children: [deployment("web", spec.size)] }) }),
    given: [settled(), edited("Shop corner", { spec: { size: 2 } })],
    meanwhile: { reconcile: edited("Shop corner", { spec: { size: 3 } }) },
    steps: `
      update Deployment web (manifest changed): mark shop.corner-1=[child, rewrite 1]; spec.replicas=3
      status Shop corner (report): status.observedGeneration=3`,
    reply: "reconcile.completed",
  },
  {
    name: "nothing is pruned for a parent that has vanished since",
    fn: shop({ reconcile: () => ({ children: [] }) }),
    given: [settled({ fn: shopWith([web]) })],
    meanwhile: { reconcile: deleted("Shop corner") },
    reply: "reconcile.completed, NotFound",
  },
  {
    name: "a child that is made as the deletion begins is announced to the teardown, and goes in its turn",
    fn: staged(),
    given: [settled(), deleted("ConfigMap menu")],
    meanwhile: { "create ConfigMap menu": deleted("Shop corner") },
    steps: `
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; hold=configmaps;
        mark shop.corner-1=[child, held, in config]
      patch Shop corner (a child came late): late=menu-2
      delete Deployment web (stage app): Foreground
      status Shop corner (report): Deleting=True/WaitingForAppDeletion; Ready=False/Deleting
      event Normal WaitingForAppDeletion on Shop corner
      patch Shop corner (teardown progress): -late; waiting=app`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "children that are made as their parent vanishes are deleted, the last first",
    fn: shopWith([web, menu]),
    given: [settled(), deleted("Deployment web"), deleted("ConfigMap menu")],
    meanwhile: { "create Deployment web": deleted("Shop corner") },
    steps: `
      create Deployment web (child): +controller corner-1; mark shop.corner-1=[child]; spec.replicas=1
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      delete ConfigMap menu (made too late): Background
      delete Deployment web (made too late): Background`,
    reply: "reconcile.completed, NotFound",
  },
  {
    name: "a child that is made after the teardown is over is deleted",
    fn: shopWith([menu]),
    given: [settled(), deleted("ConfigMap menu"), withMetadata("Shop corner", { finalizers: ["example.dev/other"] })],
    meanwhile: { "create ConfigMap menu": deleted("Shop corner") },
    steps: `
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      delete ConfigMap menu (made too late): Background`,
    reply: "teardown.completed",
  },
  {
    name: "a child that is made as the spec changes stays",
    fn: shopWith([menu]),
    given: [settled(), deleted("ConfigMap menu")],
    meanwhile: { "create ConfigMap menu": edited("Shop corner", { spec: { size: 2 } }) },
    steps: `
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      status Shop corner (report): status.observedGeneration=2`,
    reply: "reconcile.completed",
  },
  {
    name: "a server that is down is an exception, and no reply",
    fn: shopWith([menu]),
    refuse: { "get Shop corner": answer(503, "the server is down") },
    reply: "throws request: the server is down",
  },
  {
    name: "one API that is down while the server is up is reported on the object",
    fn: shopWith([menu]),
    given: [settled({ fn: shopWith([]) })],
    refuse: { "create ConfigMap menu": answer(503, "this API is down") },
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]
      create ConfigMap menu fails with 503
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a write that fails because the server is down is not reported",
    fn: shopWith([menu]),
    given: [settled({ fn: shopWith([]) })],
    refuse: { "create ConfigMap menu": answer(503, "the server is down"), ready: answer(503, "the server is down") },
    steps: `
      patch Shop corner: children=[ConfigMap menu]
      create ConfigMap menu fails with 503`,
    reply: "throws request: the server is down",
  },
]);
