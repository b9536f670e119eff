// The ReplicaSets and Pods of a workload whose delete is postponed.
import { children, kinds, named, stage } from "unmoor";
import {
  added,
  answer,
  clerk,
  deleted,
  deployment,
  door,
  LABELS,
  object,
  ordering,
  passed,
  settled,
  shop,
  shopWith,
  table,
  traffic,
  withMetadata,
} from "./rig/index.ts";

const { ConfigMap, Deployment, Pod, ReplicaSet, Service } = kinds;
const BY_LABEL = { matchLabels: LABELS };
const workloads = ordering("Wait", Service, Deployment);

const controlledBy = (kind, name) => ({
  labels: LABELS,
  ownerReferences: [{ apiVersion: "apps/v1", kind, name, uid: `${name}-1`, controller: true }],
});
const workload = added(
  door,
  object("apps/v1", "Deployment", "till", { labels: LABELS }, { spec: { selector: BY_LABEL } }),
  object("apps/v1", "ReplicaSet", "set", controlledBy("Deployment", "till")),
  object("v1", "Pod", "cashier", controlledBy("ReplicaSet", "set")),
  clerk,
);

/** The function's own Deployment, with what its controller makes of it. */
const tills = (list) =>
  shopWith(list, {
    manages: [Service, ReplicaSet, Pod],
    teardown: () => [traffic, stage("app", children(Deployment), { earlyDelete: "Wait" })],
  });
const till = { ...deployment("till", 1), spec: { selector: BY_LABEL } };
const set = object("apps/v1", "ReplicaSet", "set", controlledBy("Deployment", "till"));
const annotationsCopied = (cluster) =>
  withMetadata("ReplicaSet set", { annotations: cluster.find("Deployment till").metadata.annotations })(cluster);

table([
  {
    name: "a workload's own Pods are held with it",
    fn: workloads,
    given: [workload],
    steps: `
      patch Shop corner (inventory): +finalizer shop; guarded=[Deployment till in Deployment, Pod cashier in
        Deployment, ReplicaSet set in Deployment]; +inventory; stages=[Service, Deployment]
      patch Deployment till (held for stage Deployment): +finalizer postpone.shop.corner-1; hold=deployments; mark
        shop.corner-1=[held, in Deployment]
      patch ReplicaSet set (held for stage Deployment): hold=replicasets; mark shop.corner-1=[held, in Deployment]
      patch Pod cashier (held for stage Deployment): hold=pods; mark shop.corner-1=[held, in Deployment]
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a workload that was deleted in the background goes in the foreground",
    fn: workloads,
    given: [workload, settled(), deleted("Deployment till"), settled(), deleted("Service door")],
    steps: `
      patch ReplicaSet set (its workload may go now): -hold; -mark shop.corner-1
      patch Pod cashier (its workload may go now): -hold; -mark shop.corner-1
      delete Deployment till (it may go now): Foreground
      patch Deployment till (it may go now): -finalizer postpone.shop.corner-1
      patch Shop corner (inventory): -guarded
      status Shop corner (report): -DeletionPostponed`,
    reply: "reconcile.completed",
  },
  {
    name: "its Pods are let go even though a later stage cannot be read",
    fn: ordering("Wait", Service, Deployment, ConfigMap),
    given: [workload, settled(), deleted("Deployment till"), settled(), deleted("Service door")],
    refuse: { "list ConfigMap": answer(403, "no") },
    steps: `
      patch ReplicaSet set (its workload may go now): -hold; -mark shop.corner-1
      patch Pod cashier (its workload may go now): -hold; -mark shop.corner-1
      delete Deployment till (it may go now): Foreground
      patch Deployment till (it may go now): -finalizer postpone.shop.corner-1
      status Shop corner (report): -DeletionPostponed; Ready=False/Unprotected; Stalled=True/Unprotected
      event Warning Unprotected on Shop corner`,
    reply: "reconcile.failed, Unprotected",
  },
  {
    name: "a workload that somebody has released does not have its Pods held again",
    fn: workloads,
    given: [
      workload,
      settled(),
      deleted("Deployment till", "Foreground"),
      settled(),
      withMetadata("Deployment till", { finalizers: ["foregroundDeletion"] }),
    ],
    steps: `
      patch ReplicaSet set (its workload may go now): -hold; -mark shop.corner-1
      patch Pod cashier (its workload may go now): -hold; -mark shop.corner-1
      delete ReplicaSet set (it may go now): Foreground
      patch Deployment till (no longer guarded): -hold; -mark shop.corner-1
      patch Shop corner (inventory): -guarded
      status Shop corner (report): -DeletionPostponed`,
    reply: "reconcile.completed",
  },
  {
    name: "a workload that is pruned is not kept by the holds on its Pods",
    fn: tills([]),
    given: [added(door), settled({ fn: tills([till]) }), added(set), settled({ fn: tills([till]) }), passed()],
    steps: `
      patch ReplicaSet set (its workload may go now): -hold; -mark shop.corner-1
      delete ReplicaSet set (it may go now): Foreground
      patch Shop corner (inventory): -guarded`,
    reply: "reconcile.completed",
  },
  {
    name: "a child's mark that its controller has copied to a ReplicaSet is left as it is",
    fn: tills([till]),
    given: [added(door), settled(), added(set), settled(), annotationsCopied],
    reply: "reconcile.completed",
  },
  {
    name: "a teardown lets go of a workload's Pods in its turn",
    fn: shop({
      manages: [Service, Deployment, ReplicaSet, Pod],
      teardown: () => [traffic, stage("app", named(Deployment, "till"), { earlyDelete: "Wait" })],
    }),
    given: [workload, settled(), deleted("Shop corner"), deleted("Service door")],
    steps: `
      patch Deployment till (stage app): -finalizer postpone.shop.corner-1
      delete Deployment till (stage app): Foreground
      patch Pod cashier (stage app has begun): -hold; -mark shop.corner-1
      patch ReplicaSet set (stage app has begun): -hold; -mark shop.corner-1
      delete ReplicaSet set (it may go now): Foreground
      status Shop corner (report): Deleting=True/WaitingForAppDeletion; Ready=False/Deleting
      event Normal WaitingForAppDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=app`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "a function that has not declared a workload's Pods is told so",
    fn: shop({ teardown: () => [traffic, stage("app", named(Deployment, "till"), { earlyDelete: "Wait" })] }),
    given: [workload],
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
]);
