import { kinds } from "unmoor";
import { answer, deployment, edited, later, menu, passed, settled, shop, shopWith, table, web } from "./rig/index.ts";

const CRD = "CustomResourceDefinition shops.example.dev";
const OPEN = { type: "Open", status: "True", reason: "Daytime" };
const CAFE = { field: "spec.cafe", message: "shops have no cafe yet" };

const reporting = (outcome) => shop({ reconcile: () => outcome });
const failing = (message, options?) => shop({ reconcile: () => Promise.reject(new Error(message)), ...options });

const withVersion = (fields) =>
  edited(CRD, ({ spec }) => ({ spec: { versions: [{ ...spec.versions[0], ...fields }] } }));
const withStatusSchema = (status) => withVersion({ schema: { openAPIV3Schema: { properties: { status } } } });
const withoutConditions = withStatusSchema({ properties: { visitors: { type: "number" } } });

table([
  {
    name: "the function's status and conditions go in one write with the engine's",
    fn: reporting({ status: { visitors: 3 }, conditions: [OPEN] }),
    given: [settled({ fn: shop() })],
    steps: `
      status Shop corner (report): Open=True/Daytime; status.visitors=3`,
    reply: "reconcile.completed",
  },
  {
    name: "a status that has not changed is not written, however much later it is",
    fn: reporting({ status: { visitors: 3 }, conditions: [OPEN] }),
    given: [settled(), later(3600)],
    reply: "reconcile.completed",
  },
  {
    name: "a status is worked out from the children as this pass leaves them",
    fn: reporting({
      children: [deployment("web", 4)],
      status: (live) => ({ visitors: live(kinds.Deployment, "web").spec.replicas }),
    }),
    given: [settled({ fn: shopWith([web]) })],
    steps: `
      update Deployment web (manifest changed): mark shop.corner-1=[child, rewrite 1]; spec.replicas=4
      status Shop corner (report): status.visitors=4`,
    reply: "reconcile.completed",
  },
  {
    name: "conditions are told which children failed",
    fn: reporting({ children: [menu], conditions: (_live, [{ reason }]) => [{ ...OPEN, status: "False", reason }] }),
    refuse: { "create ConfigMap menu": answer(422, "it is invalid") },
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]; +inventory
      create ConfigMap menu fails with 422
      status Shop corner (report): Open=False/ChildRefused; Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
  },
  {
    name: "a declared field that the function leaves out goes, and other people's fields and conditions stay",
    fn: reporting({ status: {} }),
    given: [
      withStatusSchema({ "x-kubernetes-preserve-unknown-fields": true }),
      edited("Shop corner", { status: { visitors: 3, rating: 5, conditions: [OPEN] } }),
    ],
    steps: `
      patch Shop corner (inventory): +inventory
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1; -status.visitors`,
    reply: "reconcile.completed",
  },
  {
    name: "a field that the installed schema would drop is not written",
    fn: reporting({ status: { visitors: 3, rating: 5 } }),
    given: [settled({ fn: reporting({ status: { visitors: 3 } }) })],
    reply: "reconcile.completed",
  },
  {
    name: "the function's own Ready condition stands in place of the engine's",
    fn: reporting({ conditions: [{ type: "Ready", status: "False", reason: "Stocking" }] }),
    given: [settled({ fn: shop() })],
    steps: `
      status Shop corner (report): Ready=False/Stocking`,
    reply: "reconcile.completed",
  },
  {
    name: "a new generation is observed once it has been reconciled",
    fn: shop(),
    given: [settled(), edited("Shop corner", { spec: { size: 2 } })],
    steps: `
      status Shop corner (report): status.observedGeneration=2`,
    reply: "reconcile.completed",
  },
  {
    name: "a generation that failed is not observed",
    fn: failing("the till is jammed"),
    given: [settled({ fn: shop() }), edited("Shop corner", { spec: { size: 2 } })],
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "an error that differs only in a request id is not written again",
    fn: failing("request 5f3a9c01 failed"),
    given: [passed({ fn: failing("request 77b2e4d8 failed") })],
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "another error is written, but is no news for an Event",
    fn: failing("the door is stuck"),
    given: [passed({ fn: failing("the till is jammed") })],
    steps: `
      status Shop corner (report)`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a recovery is written without an Event",
    fn: shop(),
    given: [passed({ fn: failing("the till is jammed") })],
    steps: `
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "an Event that cannot be recorded changes nothing else",
    fn: failing("the till is jammed"),
    given: [settled({ fn: shop() })],
    refuse: { event: answer(403, "forbidden") },
    steps: `
      status Shop corner (report): Ready=False/ReconcileError`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a failure that cannot be reported is still the reply",
    fn: failing("the till is jammed"),
    given: [settled({ fn: shop() })],
    refuse: { "status Shop corner": answer(403, "a webhook says no") },
    steps: `
      status Shop corner fails with 403
      status Shop corner fails with 403
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "an unsupported field is reported, and the object is still ready",
    fn: reporting({ unsupported: [CAFE] }),
    given: [settled({ fn: shop() })],
    steps: `
      status Shop corner (report): Unsupported=True/UnsupportedField
      event Warning UnsupportedField on Shop corner`,
    reply: "reconcile.completed",
  },
  {
    name: "an unsupported field is no longer reported once the function stops naming it",
    fn: shop(),
    given: [settled({ fn: reporting({ unsupported: [CAFE] }) })],
    steps: `
      status Shop corner (report): -Unsupported`,
    reply: "reconcile.completed",
  },
  {
    name: "a function that throws leaves an unsupported field reported",
    fn: failing("the till is jammed"),
    given: [settled({ fn: reporting({ unsupported: [CAFE] }) })],
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a loop that the watcher has seen and the pass repeats stalls the object",
    fn: shopWith([web]),
    given: [settled(), edited("Deployment web", { spec: { replicas: 7 } })],
    hints: { loop: { target: "Deployment town/web", field: "spec.replicas" } },
    steps: `
      update Deployment web (changed by somebody else): spec.replicas=1
      status Shop corner (report): Stalled=True/HotLoop
      event Warning HotLoop on Shop corner`,
    reply: "reconcile.completed",
  },
  {
    name: "a loop that only a hint speaks of is not reported",
    fn: shop(),
    given: [settled()],
    hints: { loop: { target: "Deployment town/web", field: "spec.replicas" } },
    reply: "reconcile.completed",
  },
  {
    name: "a kind without a Ready condition reports a failure as Stalled",
    fn: failing("the till is jammed", { conditions: { ready: false } }),
    steps: `
      patch Shop corner (inventory): +inventory
      status Shop corner (report): Stalled=True/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "conditions may live elsewhere in the status",
    fn: shop({ conditions: { path: () => ["v2", "conditions"] } }),
    given: [withStatusSchema({ "x-kubernetes-preserve-unknown-fields": true })],
    steps: `
      patch Shop corner (inventory): +inventory
      status Shop corner (report): status.observedGeneration=1;
        status.v2.conditions=[Ready True Reconciled 2030-01-01T00:00:00Z 1]`,
    reply: "reconcile.completed",
  },
  {
    name: "where the schema has no room for conditions, a healthy object gets none",
    fn: reporting({ status: { visitors: 3 } }),
    given: [withoutConditions],
    steps: `
      patch Shop corner (inventory): +inventory
      status Shop corner (report): status.visitors=3`,
    reply: "reconcile.completed",
  },
  {
    name: "where the schema has no room for conditions, a failure goes in an annotation",
    fn: failing("the till is jammed"),
    given: [withoutConditions, settled({ fn: shop() })],
    steps: `
      patch Shop corner (report): annotated Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "the annotation goes with the failure",
    fn: shop(),
    given: [withoutConditions, passed({ fn: failing("the till is jammed") })],
    steps: `
      patch Shop corner (report): -annotated Ready`,
    reply: "reconcile.completed",
  },
  {
    name: "until a required status field is given, conditions go in an annotation",
    fn: failing("the till is jammed"),
    given: [withStatusSchema({ required: ["visitors"], "x-kubernetes-preserve-unknown-fields": true })],
    steps: `
      patch Shop corner (inventory): +inventory
      patch Shop corner (report): annotated Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "without the subresource, the status is patched and conditions go in an annotation",
    fn: reporting({ status: { visitors: 3 }, conditions: [OPEN] }),
    given: [withVersion({ subresources: null })],
    steps: `
      patch Shop corner (inventory): +inventory
      patch Shop corner (report): status.visitors=3
      patch Shop corner (report): annotated Open=True/Daytime`,
    reply: "reconcile.completed",
  },
  {
    name: "a CustomResourceDefinition that may not be read is taken to keep everything",
    fn: reporting({ status: { visitors: 3 } }),
    given: [withoutConditions],
    refuse: { [`get ${CRD}`]: answer(403, "forbidden") },
    steps: `
      patch Shop corner (inventory): +inventory
      status Shop corner (report): Ready=True/Reconciled; status.observedGeneration=1; status.visitors=3`,
    reply: "reconcile.completed",
  },
]);
