import {
  added,
  answer,
  app,
  collected,
  config,
  deleted,
  deregister,
  disk,
  door,
  guarding,
  key,
  menu,
  ownerReference,
  passed,
  settled,
  shop,
  shopWith,
  staged,
  storage,
  table,
  traffic,
  withMetadata,
} from "./rig/index.ts";

table([
  {
    name: "an orphan deletion is recorded, takes every mark off, and deletes no child",
    fn: staged(),
    given: [settled(), deleted("Shop corner", "Orphan")],
    steps: `
      patch Shop corner (orphan deletion): +orphaned
      patch ConfigMap menu (orphan deletion): -controller corner-1; -hold; -mark shop.corner-1
      patch Deployment web (orphan deletion): -controller corner-1; -mark shop.corner-1
      status Shop corner (report): Deleting=True/DeletionCompleted; Ready=False/Deleting
      event Normal DeletionCompleted on Shop corner
      patch Shop corner (orphan deletion): -finalizer shop; -orphaned`,
    reply: "teardown.completed, Orphaned",
  },
  {
    name: "an orphan deletion that the garbage collector finished first shows in the children",
    fn: staged(),
    given: [settled(), deleted("Shop corner", "Orphan"), collected],
    steps: `
      patch Shop corner (orphan deletion): +orphaned
      patch ConfigMap menu (orphan deletion): -hold; -mark shop.corner-1
      patch Deployment web (orphan deletion): -mark shop.corner-1
      patch Shop corner (orphan deletion): -finalizer shop`,
    reply: "teardown.completed, Orphaned",
  },
  {
    name: "without children it shows in the witness, so no member is deleted and no cleanup runs",
    fn: guarding({ teardown: () => [traffic, storage, deregister] }),
    given: [added(door, disk, key), settled(), deleted("Shop corner", "Orphan"), collected],
    steps: `
      patch Shop corner (orphan deletion): +orphaned
      patch PersistentVolumeClaim disk (orphan deletion): -hold; -mark shop.corner-1
      delete ConfigMap witness (orphan deletion): Background
      patch Secret key (orphan deletion): -finalizer shop.corner-1; -mark shop.corner-1
      patch Shop corner (orphan deletion): -finalizer shop`,
    reply: "teardown.completed, Orphaned",
  },
  {
    name: "an orphan deletion that broke off goes on from its record",
    fn: staged(),
    given: [
      settled(),
      deleted("Shop corner", "Orphan"),
      collected,
      passed({ refuse: { "patch Deployment web": answer(500, "etcd is full") } }),
      deleted("Deployment web"),
    ],
    steps: `
      patch Shop corner (orphan deletion): -finalizer shop`,
    reply: "teardown.completed, Orphaned",
  },
  {
    name: "without a witness, a child that has lost its owner is spared and the others go",
    fn: staged(),
    given: [settled(), withMetadata("ConfigMap menu", { ownerReferences: null }), deleted("Shop corner")],
    steps: `
      patch ConfigMap menu (its owner reference was removed): -hold; -mark shop.corner-1
      delete Deployment web (stage app): Foreground
      status Shop corner (report): Deleting=True/WaitingForAppDeletion; Ready=False/Deleting
      event Normal WaitingForAppDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=app`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "with the witness still owned, a child that has lost its owner is spared and the teardown runs",
    fn: staged({ teardown: () => [config, deregister] }),
    given: [settled(), withMetadata("ConfigMap menu", { ownerReferences: null }), deleted("Shop corner")],
    steps: `
      patch ConfigMap menu (its owner reference was removed): -mark shop.corner-1
      call deregister
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a child that has only lost the parent among several owners is spared, and proves nothing",
    fn: staged({ teardown: () => [config, app] }),
    given: [
      settled(),
      withMetadata("ConfigMap menu", { ownerReferences: [ownerReference("Chain", "chain")] }),
      deleted("Shop corner"),
    ],
    steps: `
      patch ConfigMap menu (its owner reference was removed): -mark shop.corner-1
      delete Deployment web (stage app): Foreground
      status Shop corner (report): Deleting=True/WaitingForAppDeletion; Ready=False/Deleting
      event Normal WaitingForAppDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=app`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "a linked member loses its reference to the parent",
    fn: shop({ teardown: () => [traffic] }),
    given: [
      added(door),
      settled(),
      withMetadata("Service door", { ownerReferences: [ownerReference("Shop", "corner")] }),
      deleted("Shop corner", "Orphan"),
    ],
    steps: `
      patch Shop corner (orphan deletion): +orphaned
      patch Service door (orphan deletion): -owner corner-1
      delete ConfigMap witness (orphan deletion): Background
      status Shop corner (report): Deleting=True/DeletionCompleted; Ready=False/Deleting
      event Normal DeletionCompleted on Shop corner
      patch Shop corner (orphan deletion): -finalizer shop; -orphaned`,
    reply: "teardown.completed, Orphaned",
  },
  {
    name: "an orphan deletion ends although the stages cannot be worked out",
    fn: shop({
      teardown() {
        throw new Error("no plan");
      },
    }),
    given: [settled({ fn: shop({ teardown: () => [deregister] }) }), deleted("Shop corner", "Orphan"), collected],
    steps: `
      patch Shop corner (orphan deletion): +orphaned
      delete ConfigMap witness (orphan deletion): Background
      patch Shop corner (orphan deletion): -finalizer shop`,
    reply: "teardown.completed, Orphaned",
  },
  {
    name: "a parent without a finalizer takes its marks off while it is still there",
    fn: shopWith([menu]),
    given: [settled(), deleted("Shop corner", "Orphan")],
    steps: `
      patch ConfigMap menu (orphan deletion): -controller corner-1; -mark shop.corner-1`,
    reply: "teardown.completed, Orphaned",
  },
  {
    name: "a foreground deletion is an ordinary teardown",
    fn: staged({ teardown: () => [config, app] }),
    given: [settled(), deleted("Shop corner", "Foreground")],
    steps: `
      delete ConfigMap menu (stage config): Background`,
    reply: "teardown.stage.completed, stage config",
  },
]);
