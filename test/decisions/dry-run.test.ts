import { expect } from "vitest";
import {
  added,
  deleted,
  deregister,
  disk,
  edited,
  forced,
  guarding,
  key,
  menu,
  outside,
  settled,
  shop,
  shopWith,
  staged,
  table,
  web,
} from "./rig/index.ts";

table([
  {
    name: "a dry run lists the writes of a first pass",
    fn: guarding({ reconcile: () => ({ children: [web] }) }),
    given: [added(disk, key)],
    dryRun: true,
    steps: `
      planned: create ConfigMap witness (child)
      planned: patch Shop corner (inventory)
      planned: patch PersistentVolumeClaim disk (held for stage storage)
      planned: patch Secret key (needed by teardown)
      planned: create Deployment web (child)
      planned: status Shop corner (report)`,
    reply: "reconcile.completed",
  },
  {
    name: "a dry run at rest lists nothing",
    fn: staged(),
    given: [settled()],
    dryRun: true,
    reply: "reconcile.completed",
  },
  {
    name: "a dry run names the fields of an update, and promises no watch event",
    fn: shopWith([web]),
    given: [settled(), edited("Deployment web", { spec: { replicas: 5 } })],
    dryRun: true,
    steps: `
      planned: update Deployment web (changed by somebody else)`,
    reply: "reconcile.completed",
    data: { writes: [expect.toSatisfy(({ fields, echo }) => fields.join() === "spec.replicas" && !echo)] },
  },
  {
    name: "a dry run finds a name that is taken without trying it",
    fn: shopWith([menu]),
    given: [added(menu)],
    dryRun: true,
    steps: `
      planned: patch Shop corner (inventory)
      planned: status Shop corner (report)`,
    reply: "reconcile.failed, ChildConflict",
  },
  {
    name: "a dry run lists a call without making it",
    fn: shop({ reconcile: async (_shop, { call }) => void (await call("register", () => outside("register"))) }),
    dryRun: true,
    steps: `
      planned: patch Shop corner (inventory)
      planned: call register
      planned: status Shop corner (report)`,
    reply: "reconcile.completed",
  },
  {
    name: "a dry run expects a foreground delete to linger",
    fn: staged(),
    given: [settled(), deleted("Shop corner")],
    dryRun: true,
    steps: `
      planned: delete Deployment web (stage app)
      planned: status Shop corner (report)
      planned: patch Shop corner (teardown progress)`,
    reply: "teardown.waiting, WaitingForAppDeletion, stage app, again in 30 s",
  },
  {
    name: "a dry run lists a cleanup without running it, and expects it to succeed",
    fn: shop({ teardown: () => [deregister] }),
    given: [settled(), deleted("Shop corner")],
    dryRun: true,
    steps: `
      planned: call cleanup deregister
      planned: patch Shop corner (teardown is over)`,
    reply: "teardown.completed",
  },
  {
    name: "a dry run lists the release of what a vanished parent left",
    fn: guarding(),
    given: [added(disk), settled(), forced("Shop corner")],
    uid: "corner-1",
    dryRun: true,
    steps: `
      planned: patch PersistentVolumeClaim disk (its parent vanished)`,
    reply: "reconcile.completed, NotFound",
  },
]);
