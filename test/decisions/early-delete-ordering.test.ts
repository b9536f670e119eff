// A function that only keeps the order of deletes that others make.
import { kinds } from "unmoor";
import {
  added,
  answer,
  deleted,
  deployment,
  disk,
  door,
  LABELS,
  later,
  object,
  ordering,
  settled,
  table,
  withMetadata,
} from "./rig/index.ts";

const { ConfigMap, Deployment, PersistentVolumeClaim, Service } = kinds;
const BY_LABEL = { matchLabels: LABELS };
const claims = ordering("Wait", Service, PersistentVolumeClaim);
const configs = ordering("Wait", Service, ConfigMap);
const made = (kind, name) => (cluster) =>
  added(object("v1", kind, name, { labels: LABELS, creationTimestamp: new Date().toISOString() }))(cluster);
const config = (name) => made("ConfigMap", name);
const till = { ...deployment("till", 1), spec: { selector: BY_LABEL } };
const ownedByTill = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  name: "till",
  uid: "till-1",
  blockOwnerDeletion: true,
};

table([
  {
    name: "a later member stops blocking the foreground deletion of its owner",
    fn: ordering("Wait", Deployment, ConfigMap),
    given: [
      added(till, object("v1", "ConfigMap", "lock", { labels: LABELS, ownerReferences: [ownedByTill] })),
      withMetadata("Deployment till", { labels: LABELS }),
      settled(),
      deleted("Deployment till", "Foreground"),
    ],
    steps: `
      patch ConfigMap lock (its owner has to go first)
      patch Deployment till (it may go now): -finalizer postpone.shop.corner-1
      patch Deployment till (no longer guarded): -mark shop.corner-1
      patch Shop corner (inventory): guarded=[ConfigMap lock in ConfigMap]`,
    reply: "reconcile.completed",
  },
  {
    name: "a member with a new successor waits until an uninstall would have reached that",
    fn: configs,
    given: [added(door), config("old"), settled(), later(60), config("new"), deleted("ConfigMap old"), settled()],
    reply: "reconcile.completed, again in 5 s",
  },
  {
    name: "and then it goes",
    fn: configs,
    given: [
      added(door),
      config("old"),
      settled(),
      later(60),
      config("new"),
      deleted("ConfigMap old"),
      settled(),
      later(5),
    ],
    steps: `
      patch ConfigMap old (it may go now): -finalizer postpone.shop.corner-1
      patch Shop corner (inventory): guarded=[ConfigMap new in ConfigMap]
      status Shop corner (report): -DeletionPostponed`,
    reply: "reconcile.completed",
  },
  {
    name: "a neighbour of about its age is no successor",
    fn: configs,
    given: [
      added(door),
      config("old"),
      later(2),
      config("other"),
      settled(),
      later(60),
      deleted("ConfigMap old"),
      later(5),
      settled(),
    ],
    reply: "reconcile.completed",
  },
  {
    name: "one successor does not set two deleted members free",
    fn: configs,
    given: [
      added(door),
      config("old"),
      config("other"),
      settled(),
      later(60),
      config("new"),
      deleted("ConfigMap old"),
      deleted("ConfigMap other"),
      settled(),
      later(5),
    ],
    reply: "reconcile.completed",
  },
  {
    name: "a new claim is no successor",
    fn: claims,
    given: [
      added(door),
      made("PersistentVolumeClaim", "disk"),
      settled(),
      later(60),
      made("PersistentVolumeClaim", "new"),
      deleted("PersistentVolumeClaim disk"),
      later(5),
      settled(),
    ],
    reply: "reconcile.completed",
  },
  {
    name: "a deleted parent that only orders waits a moment for its members' deletes",
    fn: claims,
    given: [added(door, disk), settled(), deleted("Shop corner")],
    steps: `
      status Shop corner (report): Deleting=True/WaitingForMembers; Ready=False/Deleting
      event Normal WaitingForMembers on Shop corner`,
    reply: "teardown.waiting, WaitingForMembers, again in 5 s",
  },
  {
    name: "it then releases them, and deletes none",
    fn: claims,
    given: [added(door, disk), settled(), deleted("Shop corner"), settled(), later(5)],
    steps: `
      patch PersistentVolumeClaim disk (its parent has no teardown left): -finalizer postpone.shop.corner-1; -hold;
        -mark shop.corner-1
      patch Shop corner (nothing is left to order): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "it goes on if a member's delete has come meanwhile",
    fn: claims,
    given: [
      added(door, disk),
      settled(),
      deleted("Shop corner"),
      later(4),
      deleted("PersistentVolumeClaim disk"),
      later(60),
      settled(),
    ],
    reply: "teardown.waiting, WaitingForMembers, again in 30 s",
  },
  {
    name: "with refusals, it goes on while any member is being deleted",
    fn: ordering("Refuse", Service, PersistentVolumeClaim),
    given: [
      added(door, disk),
      withMetadata("Service door", { finalizers: ["example.dev/keep"] }),
      settled(),
      deleted("Shop corner"),
      deleted("Service door"),
      later(60),
      settled(),
    ],
    reply: "teardown.waiting, WaitingForMembers, again in 30 s",
  },
  {
    name: "the watcher is not asked for a kind that cannot be read",
    fn: { ...configs, manages: [], anyMemberKind: true },
    given: [added(door), config("old"), settled()],
    refuse: { "list Service": answer(403, "no") },
    data: { subscription: { kinds: [{ group: "", kind: "ConfigMap" }] } },
    steps: `
      status Shop corner (report): Ready=False/Unprotected; Stalled=True/Unprotected
      event Warning Unprotected on Shop corner`,
    reply: "reconcile.failed, Unprotected",
  },
]);
