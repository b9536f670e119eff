// The members of a policy's stages, also where two policies or targets meet.
import {
  added,
  answer,
  aShop,
  clerk,
  deleted,
  deployment,
  disk,
  door,
  edited,
  LABELS,
  ownerReference,
  passed,
  settled,
  table,
  withMetadata,
} from "./rig/index.ts";
import { deleting, derivedFrom, installed, ordered, POLICY, policy, STORAGE, TRAFFIC } from "./rig/policy.ts";

const APP = deleting("app", "apps/v1", "Deployment");
const STAFF = deleting("staff", "v1", "Pod");

const fn = derivedFrom("ordered");
const workload = [
  added(deployment("web", 1, { labels: LABELS }), clerk),
  withMetadata("Pod clerk", { ownerReferences: [ownerReference("Deployment", "web", true)] }),
];

table([
  {
    name: "a member that two stages select belongs to the first, and so is not held",
    fn,
    given: [installed(policy("ordered", [STORAGE, { ...STORAGE, name: "again" }])), settled(), added(disk)],
    reply: "reconcile.completed",
  },
  {
    name: "a member is held with its controller, if both go in one stage",
    fn,
    given: [
      installed(policy("ordered", [TRAFFIC, { name: "app", delete: [...APP.delete, ...STAFF.delete] }])),
      settled(),
      ...workload,
    ],
    steps: `
      patch Shop corner (inventory): guarded=[Deployment web in app, Pod clerk in app]
      patch Deployment web (held for stage app): hold=deployments;
        mark teardown-policy.ordered.corner-1=[held, in app]
      patch Pod clerk (held for stage app): hold=pods; mark teardown-policy.ordered.corner-1=[held, in app]`,
    reply: "reconcile.completed",
  },
  {
    name: "a member is not held if its controller's foreground deletion would wait for it",
    fn,
    given: [installed(policy("ordered", [TRAFFIC, APP, STAFF])), settled(), ...workload],
    steps: `
      patch Shop corner (inventory): guarded=[Deployment web in app]
      patch Deployment web (held for stage app): hold=deployments;
        mark teardown-policy.ordered.corner-1=[held, in app]`,
    reply: "reconcile.completed",
  },
  {
    name: "a second policy adds its own mark to a held member",
    fn: derivedFrom("other"),
    given: [installed(ordered, policy("other", [APP, STORAGE])), added(disk), settled({ fn })],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark teardown-policy.other.corner-1=[child]
      patch Shop corner (inventory): annotated Ready=False/Protecting; children=[ConfigMap witness];
        +finalizer teardown-policy.other; guarded=[PersistentVolumeClaim disk in storage]; +inventory;
        stages=[app, storage]
      patch PersistentVolumeClaim disk (held for stage storage): mark teardown-policy.other.corner-1=[held, in storage]
      patch Shop corner (report): -annotated Ready`,
    reply: "reconcile.completed",
  },
  {
    name: "a member is left to another policy that has to remove something else first",
    fn: derivedFrom("other"),
    given: [
      installed(ordered, policy("other", [STORAGE])),
      added(door, disk),
      settled({ fn }),
      settled(),
      deleted("Shop corner"),
    ],
    steps: `
      patch Shop corner (report): annotated Deleting=True/WaitingForStorageDeletion; annotated Ready=False/Deleting
      event Normal WaitingForStorageDeletion on Shop corner
      patch Shop corner (teardown progress): via=[PersistentVolumeClaim disk]; waiting=storage`,
    reply: "teardown.waiting, WaitingForStorageDeletion, stage storage, again in 30 s",
  },
  {
    name: "a member is deleted once the other policy has reached its stage",
    fn: derivedFrom("other"),
    given: [
      installed(ordered, policy("other", [STORAGE])),
      added(door, disk),
      settled({ fn }),
      settled(),
      deleted("Shop corner"),
      passed({ fn }),
      passed({ fn, refuse: { "delete PersistentVolumeClaim disk": answer(500, "etcd is full") } }),
    ],
    steps: `
      delete PersistentVolumeClaim disk (stage storage): Background
      patch Shop corner (report): annotated Deleting=True/DeletionCompleted; annotated Ready=False/Deleting
      event Normal DeletionCompleted on Shop corner
      patch Shop corner (teardown is over): -finalizer teardown-policy.other`,
    reply: "teardown.completed",
  },
  {
    name: "a member is not left to a holder whose own deletion has not begun",
    fn: derivedFrom("other"),
    given: [
      installed(ordered, policy("other", [STORAGE])),
      added(disk, aShop("market")),
      settled({ fn, of: "Shop market" }),
      settled(),
      deleted("Shop corner"),
    ],
    steps: `
      delete PersistentVolumeClaim disk (stage storage): Background
      patch Shop corner (teardown is over): -finalizer teardown-policy.other`,
    reply: "teardown.completed",
  },
  {
    name: "two policies with opposite orders report their cycle, and delete nothing",
    fn: derivedFrom("other"),
    given: [
      installed(ordered, policy("other", [STORAGE, TRAFFIC])),
      added(door, disk),
      settled({ fn }),
      settled(),
      deleted("Shop corner"),
      passed({ fn }),
    ],
    steps: `
      patch Shop corner (report): annotated Deleting=True/WaitingForStorageDeletion;
        annotated Ready=False/TeardownCycle; annotated Stalled=True/TeardownCycle
      event Warning TeardownCycle on Shop corner
      patch Shop corner (teardown progress): via=[PersistentVolumeClaim disk]; waiting=storage`,
    reply: "teardown.waiting, WaitingForStorageDeletion, stage storage, again in 30 s",
  },
  {
    name: "a Namespace's members are inside it",
    fn,
    of: "Namespace town",
    given: [
      added({ apiVersion: "v1", kind: "Namespace", metadata: { name: "town" } }, door, disk),
      installed(policy("ordered", [TRAFFIC, STORAGE], { apiVersion: "v1", kind: "Namespace" })),
    ],
    steps: `
      create ClusterRole witness (child): +controller town-1; mark teardown-policy.ordered.town-1=[child]
      patch Namespace town (inventory): annotated Ready=False/Protecting; children=[ClusterRole witness];
        +finalizer teardown-policy.ordered; guarded=[PersistentVolumeClaim disk in storage]; +inventory;
        stages=[traffic, storage]
      patch PersistentVolumeClaim disk (held for stage storage): hold=persistentvolumeclaims;
        mark teardown-policy.ordered.town-1=[held, in storage]
      patch Namespace town (report): -annotated Ready`,
    reply: "reconcile.completed",
  },
  {
    name: "a member in a version that is not served is not taken for absent",
    fn,
    given: [
      installed(ordered),
      settled(),
      edited(POLICY, {
        spec: {
          stages: [{ name: "app", delete: [{ apiVersion: "apps/v9", kind: "Deployment", all: true, where: "true" }] }],
        },
      }),
      deleted("Shop corner"),
    ],
    steps: `
      patch Shop corner (report): annotated Deleting=True/InternalError; annotated Ready=False/KindNotServed;
        annotated Stalled=True/KindNotServed
      event Warning KindNotServed on Shop corner`,
    reply: "reconcile.failed, KindNotServed",
  },
  {
    name: "two targets that each remove the other report their cycle",
    fn,
    given: [
      installed(
        policy("ordered", [{ name: "shops", delete: [{ apiVersion: "example.dev/v1", kind: "Shop", all: true }] }]),
      ),
      added(aShop("market")),
      settled({ of: "Shop market" }),
      settled(),
      deleted("Shop market"),
      passed({ of: "Shop market" }),
    ],
    steps: `
      patch Shop corner (report): annotated Deleting=True/WaitingForShopsDeletion;
        annotated Ready=False/TeardownCycle; annotated Stalled=True/TeardownCycle
      event Warning TeardownCycle on Shop corner
      patch Shop corner (teardown progress): via=[Shop market]; waiting=shops`,
    reply: "teardown.waiting, WaitingForShopsDeletion, stage shops, again in 30 s",
  },
]);
