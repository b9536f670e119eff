// The function's own code during a teardown: cleanups and `whileDeleting`.
import { edit, editStatus, kind, kinds, link, need, remove, stage, waiting } from "unmoor";
import { expect } from "vitest";
import {
  added,
  app,
  config,
  deleted,
  deregister,
  door,
  edited,
  key,
  LABELS,
  menu,
  needsKey,
  object,
  outside,
  passed,
  settled,
  shop,
  shopWith,
  staged,
  table,
  traffic,
  web,
} from "./rig/index.ts";

const cleaning = (cleanup) => shop({ teardown: () => [stage("deregister", cleanup)] });
const usingKey = shop({
  needs: ({ spec }) => (spec ? needsKey() : {}),
  teardown: (_shop, inputs) => [stage("deregister", () => outside(`deregister with ${inputs.key?.metadata.name}`))],
});

table([
  {
    name: "a cleanup that succeeds is recorded before the next stage starts",
    fn: shopWith([web], { teardown: () => [deregister, app] }),
    given: [settled(), deleted("Shop corner")],
    steps: `
      call deregister
      patch Shop corner (teardown progress): done=[deregister]`,
    reply: "teardown.stage.completed, stage deregister",
  },
  {
    name: "a cleanup that is recorded does not run again",
    fn: shopWith([menu], { teardown: () => [deregister, config] }),
    given: [settled(), deleted("Shop corner"), passed()],
    steps: `
      delete ConfigMap menu (stage config): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a cleanup does not run before the earlier stages are absent",
    fn: shopWith([web], { teardown: () => [app, deregister] }),
    given: [settled(), deleted("Shop corner"), passed()],
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "a last cleanup is followed by the finalizer at once",
    fn: shop({ teardown: () => [deregister] }),
    given: [settled(), deleted("Shop corner")],
    steps: `
      call deregister
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a cleanup gets its input, and is recorded before the input is let go",
    fn: usingKey,
    given: [added(key), settled(), deleted("Secret key"), deleted("Shop corner")],
    steps: `
      call deregister with key
      patch Shop corner (teardown progress): done=[deregister]
      patch Secret key (teardown is over): -finalizer shop.corner-1; -mark shop.corner-1
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a cleanup gets its recorded input although the spec has become invalid",
    fn: usingKey,
    given: [added(key), settled(), edited("Shop corner", { spec: { size: "big" } }), deleted("Shop corner")],
    steps: `
      call deregister with key
      patch Shop corner (teardown progress): done=[deregister]
      patch Secret key (teardown is over): -finalizer shop.corner-1; -mark shop.corner-1
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "a cleanup that is waiting says when to come back",
    fn: cleaning(() => outside("deregister", waiting("the registry is busy", 7))),
    given: [settled(), deleted("Shop corner")],
    steps: `
      call deregister
      status Shop corner (report): Deleting=True/WaitingForDeregisterDeletion; Ready=False/Deleting
      event Normal WaitingForDeregisterDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=deregister`,
    reply: "teardown.waiting, WaitingForDeregisterDeletion, stage deregister, again in 7 s",
  },
  {
    name: "a cleanup that throws keeps the finalizer",
    fn: cleaning(() => outside("deregister", Promise.reject(new Error("the registry is down")))),
    given: [settled(), deleted("Shop corner")],
    steps: `
      call deregister
      status Shop corner (report): Deleting=True/InternalError; Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner
      patch Shop corner (teardown progress): waiting=deregister`,
    reply: "reconcile.failed, ReconcileError, stage deregister",
  },
  {
    name: "a cleanup that returns a refusal has failed",
    fn: cleaning(() => outside("deregister", new Response(null, { status: 500 }))),
    given: [settled(), deleted("Shop corner")],
    steps: `
      call deregister
      status Shop corner (report): Deleting=True/InternalError; Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner
      patch Shop corner (teardown progress): waiting=deregister`,
    reply: "reconcile.failed, ReconcileError, stage deregister",
  },
  {
    name: "a cleanup that returns a 404 is done",
    fn: cleaning(() => outside("deregister", new Response(null, { status: 404 }))),
    given: [settled(), deleted("Shop corner")],
    steps: `
      call deregister
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "whileDeleting acts before the stage, and its status goes with the report",
    fn: staged({
      async whileDeleting(_shop, { read }) {
        return {
          actions: [editStatus(await read(kinds.Service, "door"), { closing: true })],
          status: (live) => ({ visitors: live(kinds.Deployment, "web").spec.replicas }),
        };
      },
    }),
    given: [added(door), settled(), deleted("Shop corner")],
    steps: `
      status Service door (edit): status.closing=true
      delete Deployment web (stage app): Foreground
      status Shop corner (report): Deleting=True/WaitingForAppDeletion; Ready=False/Deleting; status.visitors=1
      event Normal WaitingForAppDeletion on Shop corner
      patch Shop corner (teardown progress): waiting=app`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "whileDeleting may edit somebody else's object, but not a child",
    fn: staged({
      whileDeleting: async (_shop, { read }) => ({
        actions: [
          edit(await read(kinds.Deployment, "web"), { spec: { replicas: 9 } }),
          edit(await read(kinds.Service, "door"), { spec: { type: "NodePort" } }),
        ],
      }),
    }),
    given: [added(door), settled(), deleted("Shop corner")],
    steps: `
      patch Service door (edit): spec.type=NodePort
      delete Deployment web (stage app): Foreground
      status Shop corner (report): Deleting=True/WaitingForAppDeletion; Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner
      patch Shop corner (teardown progress): waiting=app`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "G3: what whileDeleting links is a member of the first stage, although the hook has listed those before",
    fn: shop({
      teardown: () => [traffic, deregister],
      async whileDeleting(_shop, { list, read }) {
        await list(kinds.Service, { matchLabels: LABELS });
        return { actions: [link(await read(kinds.Service, "hatch"), LABELS)] };
      },
    }),
    given: [added(object("v1", "Service", "hatch")), settled(), deleted("Shop corner")],
    steps: `
      patch Service hatch (link): labels.shop=corner; +owner corner-1
      delete Service hatch (stage traffic): Background`,
    reply: "teardown.stage.completed, stage traffic",
  },
  {
    name: "G5: a list that has failed in whileDeleting is made anew for the first stage",
    fn: shop({
      teardown: () => [traffic],
      whileDeleting: (_shop, { list }) => list(kinds.Service, { matchLabels: LABELS }).then(() => ({})),
    }),
    given: [added(door), settled(), deleted("Shop corner")],
    meanwhile: {
      "list Service"() {
        throw new Error("the list is too long");
      },
    },
    steps: `
      delete Service door (stage traffic): Background
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
  {
    name: "whileDeleting may not remove, and the teardown goes on without it",
    fn: staged({
      whileDeleting: async (_shop, { read }) => ({ actions: [remove(await read(kinds.Service, "door"))] }),
    }),
    given: [added(door), settled(), deleted("Shop corner")],
    steps: `
      delete Deployment web (stage app): Foreground
      status Shop corner (report): Deleting=True/WaitingForAppDeletion; Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner
      patch Shop corner (teardown progress): waiting=app`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "a cleanup that outlasts its timeout has failed",
    fn: shop({
      teardown: () => [
        stage("deregister", () => outside("deregister", new Promise(() => {})), { timeoutSeconds: 0.01 }),
      ],
    }),
    given: [settled(), deleted("Shop corner")],
    steps: `
      call deregister
      status Shop corner (report): Deleting=True/InternalError; Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner
      patch Shop corner (teardown progress): waiting=deregister`,
    reply: "reconcile.failed, ReconcileError, stage deregister",
    data: { message: expect.stringContaining("the cleanup did not finish within 0.01 s") },
  },
  {
    name: "an input in such a version is not taken for missing",
    fn: shop({ needs: () => ({ key: need(kind("v0", "Secret"), "key") }), teardown: () => [deregister] }),
    given: [
      added(key),
      settled({ fn: shop({ needs: needsKey, teardown: () => [deregister] }) }),
      deleted("Shop corner"),
    ],
    steps: `
      status Shop corner (report): Deleting=True/InternalError; Ready=False/KindNotServed; Stalled=True/KindNotServed
      event Warning KindNotServed on Shop corner`,
    reply: "reconcile.failed, KindNotServed",
  },
]);
