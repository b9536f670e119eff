// A member that somebody deletes before its turn.
import { children, kinds, matching, stage } from "unmoor";
import {
  added,
  answer,
  app,
  deleted,
  deregister,
  disk,
  door,
  LABELS,
  menu,
  object,
  settled,
  shop,
  shopWith,
  table,
  traffic,
  web,
  withMetadata,
} from "./rig/index.ts";

const { ConfigMap, PersistentVolumeClaim } = kinds;
const BY_LABEL = { matchLabels: LABELS };

const storage = (earlyDelete, options?) =>
  stage("storage", matching(PersistentVolumeClaim, BY_LABEL, options), { earlyDelete });
const waiting = shop({ teardown: () => [traffic, storage("Wait")] });
const refusing = shop({ teardown: () => [traffic, storage("Refuse")] });
const far = object("v1", "PersistentVolumeClaim", "disk", { namespace: "depot", labels: LABELS });

const ALLOW = { annotations: { "unmoor.dev/early-delete": "Allow" } };

table([
  {
    name: "a later member gets a finalizer beside its hold",
    fn: waiting,
    given: [added(door, disk)],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop; guarded=[PersistentVolumeClaim
        disk in storage]; +inventory; stages=[traffic, storage]
      patch PersistentVolumeClaim disk (held for stage storage): +finalizer postpone.shop.corner-1;
        hold=persistentvolumeclaims; mark shop.corner-1=[held, in storage]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a refusal names what uses the member",
    fn: refusing,
    given: [added(door, disk)],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop; guarded=[PersistentVolumeClaim
        disk in storage]; +inventory; stages=[traffic, storage]
      patch PersistentVolumeClaim disk (held for stage storage): +finalizer postpone.shop.corner-1; +finalizer
        service.door.shop.corner.refuse.shop.corner-1; hold=persistentvolumeclaims; mark shop.corner-1=[held, in
        storage]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "the refusal ends with the earlier stage, and the finalizer stays",
    fn: refusing,
    given: [added(door, disk), settled(), deleted("Service door")],
    steps: `
      patch PersistentVolumeClaim disk (held for stage storage): -finalizer
        service.door.shop.corner.refuse.shop.corner-1`,
    reply: "reconcile.completed",
  },
  {
    name: "a deleted member waits, and both it and the parent say so",
    fn: waiting,
    given: [added(door, disk), settled(), deleted("PersistentVolumeClaim disk")],
    steps: `
      status Shop corner (report): DeletionPostponed=True/WaitingForEarlierStage
      event Normal WaitingForEarlierStage on Shop corner
      event Normal DeletionPostponed on PersistentVolumeClaim disk`,
    reply: "reconcile.completed",
  },
  {
    name: "that is said once",
    fn: waiting,
    given: [added(door, disk), settled(), deleted("PersistentVolumeClaim disk"), settled()],
    reply: "reconcile.completed",
  },
  {
    name: "it goes when the earlier stage is empty",
    fn: waiting,
    given: [added(door, disk), settled(), deleted("PersistentVolumeClaim disk"), settled(), deleted("Service door")],
    steps: `
      patch PersistentVolumeClaim disk (it may go now): -finalizer postpone.shop.corner-1
      patch Shop corner (inventory): -guarded
      status Shop corner (report): -DeletionPostponed`,
    reply: "reconcile.completed",
  },
  {
    name: "it stays if the earlier stage cannot be read",
    fn: waiting,
    given: [added(door, disk), settled(), deleted("PersistentVolumeClaim disk"), settled(), deleted("Service door")],
    refuse: { "list Service": answer(403, "no") },
    steps: `
      status Shop corner (report): Ready=False/Unprotected; Stalled=True/Unprotected
      event Warning Unprotected on Shop corner`,
    reply: "reconcile.failed, Unprotected",
  },
  {
    name: "it waits for a cleanup, which only a teardown runs",
    fn: shop({ teardown: () => [deregister, storage("Wait")] }),
    given: [added(disk), settled(), deleted("PersistentVolumeClaim disk"), settled()],
    reply: "reconcile.completed",
  },
  {
    name: "a child's delete is postponed too",
    fn: shopWith([web, menu], { teardown: () => [app, stage("config", children(ConfigMap), { earlyDelete: "Wait" })] }),
    given: [settled(), deleted("ConfigMap menu")],
    steps: `
      status Shop corner (report): DeletionPostponed=True/WaitingForEarlierStage; Ready=False/ChildTerminating
      event Warning ChildTerminating on Shop corner
      event Normal DeletionPostponed on ConfigMap menu`,
    reply: "reconcile.completed, ChildTerminating",
  },
  {
    name: "a teardown takes the refusal off before it deletes",
    fn: refusing,
    given: [added(door, disk), settled(), deleted("Shop corner"), deleted("Service door")],
    steps: `
      patch PersistentVolumeClaim disk (stage storage): -finalizer postpone.shop.corner-1; -finalizer
        service.door.shop.corner.refuse.shop.corner-1
      delete PersistentVolumeClaim disk (stage storage): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a teardown frees a member that it only waits for",
    fn: shop({ teardown: () => [traffic, storage("Refuse", { delete: false })] }),
    given: [added(door, disk), settled(), deleted("Shop corner"), deleted("Service door")],
    steps: `
      patch PersistentVolumeClaim disk (stage storage has begun): -finalizer postpone.shop.corner-1; -finalizer
        service.door.shop.corner.refuse.shop.corner-1; -hold; -mark shop.corner-1
      status Shop corner (report): Deleting=True/WaitingForStorageDeletion; Ready=False/Deleting
      event Normal WaitingForStorageDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=storage`,
    reply: "teardown.waiting, WaitingForStorageDeletion, stage storage, again in 30 s",
  },
  {
    name: "the annotation lets a member go ahead during a teardown too",
    fn: waiting,
    given: [
      added(door, disk),
      withMetadata("Service door", { finalizers: ["example.dev/keep"] }),
      settled(),
      deleted("PersistentVolumeClaim disk"),
      deleted("Shop corner"),
      settled(),
      withMetadata("PersistentVolumeClaim disk", ALLOW),
    ],
    steps: `
      patch PersistentVolumeClaim disk (it may go now): -finalizer postpone.shop.corner-1`,
    reply: "teardown.waiting, WaitingForTrafficDeletion, stage traffic, again in 30 s",
  },
  {
    name: "a member in another namespace is held by a mark that says where",
    fn: shop({ teardown: () => [traffic, storage(undefined, { namespace: "depot" })] }),
    given: [added(door, disk, far)],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop; guarded=[PersistentVolumeClaim
        depot/disk in storage]; +inventory; stages=[traffic, storage]
      patch PersistentVolumeClaim depot/disk (held for stage storage): hold=persistentvolumeclaims; mark
        shop.corner-1=[held, in storage]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a teardown deletes that one, and not its namesake at home",
    fn: shop({ teardown: () => [traffic, storage(undefined, { namespace: "depot" })] }),
    given: [added(disk, far), settled(), deleted("Shop corner")],
    steps: `
      delete PersistentVolumeClaim depot/disk (stage storage): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "it stays guarded when the inventory is lost",
    fn: shop({ teardown: () => [traffic, storage("Wait", { namespace: "depot" })] }),
    given: [
      added(door, far),
      settled(),
      withMetadata("Shop corner", { annotations: { "unmoor.dev/inventory.shop": null } }),
    ],
    steps: `
      patch Shop corner (inventory): children=[ConfigMap witness]; guarded=[PersistentVolumeClaim depot/disk in
        storage]; +inventory; stages=[traffic, storage]`,
    reply: "reconcile.completed",
  },
]);
