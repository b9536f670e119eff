// Which objects a policy covers, and their teardown.
import {
  added,
  deleted,
  deregister,
  disk,
  door,
  edited,
  passed,
  settled,
  shop,
  table,
  withMetadata,
} from "./rig/index.ts";
import {
  deleting,
  derivedFrom,
  installed,
  ordered,
  POLICY,
  policy,
  spoilt,
  TRAFFIC,
  teardownPolicy,
} from "./rig/policy.ts";

const fn = derivedFrom("ordered");
const reported = settled({ fn: teardownPolicy, of: POLICY });
const narrowed = edited(POLICY, { spec: { target: { selector: { matchLabels: { size: "big" } } } } });

table([
  {
    name: "a covered target gets a witness, a finalizer and holds, and no status",
    fn,
    given: [installed(ordered), added(door, disk)],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark teardown-policy.ordered.corner-1=[child]
      patch Shop corner (inventory): annotated Ready=False/Protecting; children=[ConfigMap witness];
        +finalizer teardown-policy.ordered; guarded=[PersistentVolumeClaim disk in storage]; +inventory;
        stages=[traffic, storage]
      patch PersistentVolumeClaim disk (held for stage storage): hold=persistentvolumeclaims;
        mark teardown-policy.ordered.corner-1=[held, in storage]
      patch Shop corner (report): -annotated Ready`,
    reply: "reconcile.completed",
  },
  {
    name: "a restored target has the finalizer, and is still not counted before its holds are on",
    fn,
    given: [
      installed(ordered),
      added(door, disk),
      withMetadata("Shop corner", { finalizers: ["unmoor.dev/teardown-policy.ordered"] }),
    ],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark teardown-policy.ordered.corner-1=[child]
      patch Shop corner (inventory): annotated Ready=False/Protecting; children=[ConfigMap witness];
        guarded=[PersistentVolumeClaim disk in storage]; +inventory; stages=[traffic, storage]
      patch PersistentVolumeClaim disk (held for stage storage): hold=persistentvolumeclaims;
        mark teardown-policy.ordered.corner-1=[held, in storage]
      patch Shop corner (report): -annotated Ready`,
    reply: "reconcile.completed",
  },
  {
    name: "a covered target at rest writes nothing",
    fn,
    given: [installed(ordered), added(door, disk), settled()],
    reply: "reconcile.completed",
  },
  {
    name: "an object that the selector leaves out is not touched",
    fn,
    given: [installed(ordered), narrowed],
    reply: "reconcile.completed, NotCovered",
  },
  {
    name: "a witness is never covered",
    fn: derivedFrom("maps"),
    of: "ConfigMap corner-unmoor-66e607",
    given: [
      installed(policy("maps", [TRAFFIC], { apiVersion: "v1", kind: "ConfigMap" })),
      settled({ fn: shop({ teardown: () => [deregister] }), of: "Shop corner" }),
    ],
    reply: "reconcile.completed, NotCovered",
  },
  {
    name: "a target that is no longer selected is released, its finalizer last",
    fn,
    given: [installed(ordered), added(disk), settled(), narrowed],
    steps: `
      patch PersistentVolumeClaim disk (no longer covered): -hold; -mark teardown-policy.ordered.corner-1
      delete ConfigMap witness (no longer covered): Background
      patch Shop corner (no longer covered): -children; -finalizer teardown-policy.ordered; -guarded; -inventory;
        -stages`,
    reply: "reconcile.completed, Released",
  },
  {
    name: "the targets of a deleted policy are released",
    fn,
    given: [installed(ordered), added(disk), reported, settled(), deleted(POLICY)],
    steps: `
      patch PersistentVolumeClaim disk (no longer covered): -hold; -mark teardown-policy.ordered.corner-1
      delete ConfigMap witness (no longer covered): Background
      patch Shop corner (no longer covered): -children; -finalizer teardown-policy.ordered; -guarded; -inventory;
        -stages`,
    reply: "reconcile.completed, Released",
  },
  {
    name: "a target whose policy is deleted in mid-teardown is released, and nothing more is deleted",
    fn,
    given: [
      installed(ordered),
      added(door, disk),
      reported,
      settled(),
      deleted("Shop corner"),
      passed(),
      deleted(POLICY),
    ],
    steps: `
      patch PersistentVolumeClaim disk (no longer covered): -hold; -mark teardown-policy.ordered.corner-1
      delete ConfigMap witness (no longer covered): Background
      patch Shop corner (no longer covered): -children; -finalizer teardown-policy.ordered; -guarded; -inventory;
        -stages`,
    reply: "reconcile.completed, Released",
  },
  {
    name: "a target whose stages cannot be worked out still gets its finalizer",
    fn,
    given: [installed(policy("ordered", [{ ...TRAFFIC, when: "object.spec.missing" }]))],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark teardown-policy.ordered.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer teardown-policy.ordered; +inventory
      patch Shop corner (report): annotated Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a target with a cluster-scoped member is protected, and fails",
    fn,
    given: [installed(policy("ordered", [deleting("volumes", "v1", "PersistentVolume")]))],
    steps: `
      create ConfigMap witness (child): +controller corner-1; mark teardown-policy.ordered.corner-1=[child]
      patch Shop corner (inventory): children=[ConfigMap witness]; +finalizer teardown-policy.ordered; +inventory
      patch Shop corner (report): annotated Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: "members must be in their target's namespace, but PersistentVolume is cluster-scoped" },
  },
  {
    name: "an invalid policy takes on no new target",
    fn,
    given: [installed(ordered), reported, spoilt],
    reply: "reconcile.completed, NotCovered",
  },
  {
    name: "an invalid policy keeps the holds that it has",
    fn,
    given: [installed(ordered), added(disk), reported, settled(), spoilt],
    steps: `
      patch Shop corner (report): annotated Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "an invalid policy tears nothing down",
    fn,
    given: [installed(ordered), added(door), reported, settled(), spoilt, deleted("Shop corner")],
    steps: `
      patch Shop corner (report): annotated Deleting=True/InternalError; annotated Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a target's teardown waits in an annotation",
    fn,
    given: [
      installed(ordered),
      added(door),
      settled(),
      withMetadata("Service door", { finalizers: ["example.dev/slow"] }),
      deleted("Shop corner"),
    ],
    steps: `
      delete Service door (stage traffic): Background
      patch Shop corner (report): annotated Deleting=True/WaitingForTrafficDeletion; annotated Ready=False/Deleting
      event Normal WaitingForTrafficDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=traffic`,
    reply: "teardown.waiting, WaitingForTrafficDeletion, stage traffic, again in 30 s",
  },
  {
    name: "a target's teardown ends with its last stage",
    fn,
    given: [installed(ordered), added(door, disk), settled(), deleted("Shop corner"), passed()],
    steps: `
      delete PersistentVolumeClaim disk (stage storage): Background
      patch Shop corner (teardown is over): -finalizer teardown-policy.ordered`,
    reply: "teardown.completed",
  },
  {
    name: "a target whose version is no longer served stays protected, and fails",
    fn,
    given: [
      installed(ordered),
      added(disk),
      settled(),
      edited(POLICY, { spec: { target: { apiVersion: "example.dev/v2" } } }),
    ],
    steps: `
      patch Shop corner (report): annotated Ready=False/KindNotServed; annotated Stalled=True/KindNotServed
      event Warning KindNotServed on Shop corner`,
    reply: "reconcile.failed, KindNotServed",
  },
  {
    name: "a target that has lost its records is still released when the watcher has seen its marks",
    fn,
    given: [
      installed(ordered),
      added(disk),
      settled(),
      narrowed,
      withMetadata("Shop corner", { finalizers: null, annotations: null }),
    ],
    hints: { marked: 2 },
    steps: `
      patch PersistentVolumeClaim disk (no longer covered): -hold; -mark teardown-policy.ordered.corner-1
      delete ConfigMap witness (no longer covered): Background`,
    reply: "reconcile.completed, Released",
  },
]);
