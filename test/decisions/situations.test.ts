import { expect } from "vitest";
import { generateCrd } from "../../shared/crd/generate.ts";
import {
  added,
  answer,
  config,
  deleted,
  deregister,
  disk,
  edited,
  guarding,
  key,
  menu,
  passed,
  resource,
  settled,
  shop,
  staged,
  table,
  terminating,
  withMetadata,
} from "./rig/index.ts";

const TOO_BIG = { field: "spec.size", message: "another controller runs big shops" };

const paused = ({ metadata }) => metadata.labels?.paused;
const pause = withMetadata("Shop corner", { labels: { paused: "stocktaking" } });

const chain = shop({ resource: { ...resource, kind: "Chain", scope: "Cluster" } });
const aChain = { apiVersion: "example.dev/v1", kind: "Chain", metadata: { name: "chain" }, spec: {} };

table([
  {
    name: "a skipped object is left alone",
    fn: staged({ skip: () => true }),
    reply: "reconcile.completed, Skipped",
  },
  {
    name: "an object that is skipped with a reason is told so",
    fn: staged({ skip: () => TOO_BIG }),
    steps: `
      status Shop corner (report): Unsupported=True/UnsupportedField
      event Warning UnsupportedField on Shop corner`,
    reply: "reconcile.completed, Skipped",
  },
  {
    name: "an object that comes to be skipped loses its holds, and keeps its finalizer",
    fn: guarding({ skip: () => true }),
    given: [added(disk, key), settled({ fn: guarding() })],
    steps: `
      patch PersistentVolumeClaim disk (its parent is left alone): -hold; -mark shop.corner-1
      patch Secret key (its parent is left alone): -finalizer shop.corner-1; -mark shop.corner-1`,
    reply: "reconcile.completed, Skipped",
  },
  {
    name: "a skipped object is not torn down, and is told why its finalizer stays",
    fn: staged({ skip: () => true }),
    given: [settled({ fn: staged() }), deleted("Shop corner")],
    steps: `
      patch ConfigMap menu (its parent is left alone): -hold; mark shop.corner-1=[child, in config]
      status Shop corner (report): Unsupported=True/UnsupportedField
      event Warning UnsupportedField on Shop corner`,
    reply: "reconcile.completed, Skipped",
  },
  {
    name: "an invalid spec is reported, and nothing is made",
    fn: staged(),
    given: [edited("Shop corner", { spec: { size: "big" } })],
    steps: `
      status Shop corner (report): Ready=False/InvalidSpec; Stalled=True/InvalidSpec
      event Warning InvalidSpec on Shop corner`,
    reply: "reconcile.failed, InvalidSpec",
    data: { message: expect.stringContaining("spec.size") },
  },
  {
    name: "a spec that becomes invalid leaves the children and the finalizer as they are",
    fn: staged(),
    given: [settled(), edited("Shop corner", { spec: { size: "big" } }), deleted("ConfigMap menu")],
    steps: `
      status Shop corner (report): Ready=False/InvalidSpec; Stalled=True/InvalidSpec
      event Warning InvalidSpec on Shop corner`,
    reply: "reconcile.failed, InvalidSpec",
  },
  {
    name: "an invalid spec does not stop a teardown",
    fn: staged({ teardown: () => [config] }),
    given: [settled(), edited("Shop corner", { spec: { size: "big" } }), deleted("Shop corner")],
    steps: `
      delete ConfigMap menu (stage config): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "an error from validate makes the spec invalid",
    fn: staged({ validate: () => ({ errors: ["spec.size: too small"] }) }),
    steps: `
      status Shop corner (report): Ready=False/InvalidSpec; Stalled=True/InvalidSpec
      event Warning InvalidSpec on Shop corner`,
    reply: "reconcile.failed, InvalidSpec",
    data: { message: "spec.size: too small" },
  },
  {
    name: "a warning from validate is reported, and the pass goes on",
    fn: shop({ validate: () => ({ warnings: ["spec.size: rather small"] }) }),
    steps: `
      patch Shop corner (inventory): +inventory
      status Shop corner (report): Ready=True/Reconciled; SpecWarning=True/SpecWarning; status.observedGeneration=1
      event Warning SpecWarning on Shop corner`,
    reply: "reconcile.completed",
  },
  {
    name: "a validate that throws fails the pass",
    fn: staged({
      validate() {
        throw new Error("no ruler");
      },
    }),
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: "validate failed: no ruler" },
  },
  {
    name: "a paused object gets its finalizer and its guards, but no children",
    fn: guarding({ paused, reconcile: () => ({ children: [menu] }) }),
    given: [added(disk, key), pause],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark shop.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer shop;
        guarded=[PersistentVolumeClaim disk in storage, Secret key as key]; +inventory; stages=[traffic, storage]
      patch PersistentVolumeClaim disk (held for stage storage): hold=persistentvolumeclaims;
        mark shop.corner-1=[held, in storage]
      patch Secret key (needed by teardown): +finalizer shop.corner-1; mark shop.corner-1=[needed]
      status Shop corner (report): Paused=True/Paused
      event Normal Paused on Shop corner`,
    reply: "reconcile.completed",
  },
  {
    name: "a paused object keeps the children and guards that it has, and repairs no child",
    fn: guarding({ paused, reconcile: () => ({ children: [menu] }) }),
    given: [
      added(key, disk),
      settled(),
      pause,
      withMetadata("PersistentVolumeClaim disk", { labels: { shop: null } }),
      edited("ConfigMap menu", { data: { soup: "pea" } }),
    ],
    steps: `
      status Shop corner (report): Paused=True/Paused
      event Normal Paused on Shop corner`,
    reply: "reconcile.completed",
  },
  {
    name: "a pause stops a teardown",
    fn: staged({ paused }),
    given: [settled(), pause, deleted("Shop corner")],
    steps: `
      status Shop corner (report): Deleting=True/Paused; Paused=True/Paused; Ready=False/Deleting
      event Normal Paused on Shop corner`,
    reply: "teardown.waiting, Paused",
  },
  {
    name: "a teardown goes on when the pause ends",
    fn: staged({ paused }),
    given: [settled(), pause, deleted("Shop corner"), passed(), withMetadata("Shop corner", { labels: null })],
    steps: `
      delete Deployment web (stage app): Foreground
      status Shop corner (report): Deleting=True/WaitingForAppDeletion; Paused=False/NotPaused
      event Normal WaitingForAppDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=app`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "a pause does not keep the holds of an object that has lost its finalizer",
    fn: staged({ paused }),
    given: [
      settled(),
      pause,
      withMetadata("Shop corner", { finalizers: ["example.dev/other"] }),
      deleted("Shop corner"),
    ],
    steps: `
      patch ConfigMap menu (its parent has no teardown left): -hold; mark shop.corner-1=[child, in config]`,
    reply: "teardown.completed",
  },
  {
    name: "a parent in a terminating namespace deletes itself, and makes nothing",
    fn: staged(),
    given: [settled(), terminating("town"), deleted("Deployment web")],
    steps: `
      delete Shop corner (its namespace is terminating): Background`,
    reply: "reconcile.completed, NamespaceTerminating, again in 0 s",
  },
  {
    name: "a parent that another teardown holds waits for it in a terminating namespace",
    fn: staged(),
    given: [settled(), terminating("town"), withMetadata("Shop corner", { labels: { "unmoor.dev/hold": "shops" } })],
    reply: "reconcile.completed, NamespaceTerminating",
  },
  {
    name: "a hint that the namespace is active is not believed",
    fn: staged(),
    given: [settled(), terminating("town")],
    hints: { namespaceActive: true },
    steps: `
      delete Shop corner (its namespace is terminating): Background`,
    reply: "reconcile.completed, NamespaceTerminating, again in 0 s",
  },
  {
    name: "a namespace that may not be read is taken for active",
    fn: staged(),
    given: [settled(), terminating("town")],
    refuse: { "get Namespace town": answer(403, "forbidden") },
    reply: "reconcile.completed",
  },
  {
    name: "a cluster-scoped parent holds no child in a terminating namespace",
    fn: staged({ resource: chain.resource }),
    of: "Chain chain",
    given: [added(generateCrd(chain), aChain), settled(), terminating("town")],
    steps: `
      update ConfigMap menu (manifest changed): -hold; mark chain.chain-1=[child, in config]`,
    reply: "reconcile.completed",
  },
  {
    name: "a cluster-scoped parent's witness is a ClusterRole",
    fn: shop({ resource: chain.resource, teardown: () => [deregister] }),
    of: "Chain chain",
    given: [added(generateCrd(chain), aChain)],
    steps: `
      create ClusterRole witness (child): +controller chain-1; mark chain.chain-1=[child]
      patch Chain chain (inventory): children=[ClusterRole witness]; +finalizer chain; +inventory;
        stages=[deregister]
      status Chain chain (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
]);
