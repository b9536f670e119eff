// A child that the engine or the API server refuses, or that has to be replaced.
import { child, kind, kinds } from "unmoor";
import { expect } from "vitest";
import {
  answer,
  configMap,
  deployment,
  disk,
  door,
  menu,
  object,
  settled,
  shop,
  shopWith,
  table,
  web,
} from "./rig/index.ts";

const IMMUTABLE = { field: "spec.selector", message: "field is immutable" };
const NEGATIVE = { field: "spec.replicas", message: "must be positive" };

function claiming(storage) {
  const claim = { ...disk, spec: { resources: { requests: { storage } } } };
  return shopWith([child(claim, { replace: true })], { owns: [kinds.PersistentVolumeClaim] });
}

table([
  {
    name: "a refused child is reported, and holds up no other",
    fn: shopWith([web, menu]),
    refuse: { "create Deployment web": answer(422, "spec.selector is required") },
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu, Deployment web]; +inventory
      create Deployment web fails with 422
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      status Shop corner (report): Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
    data: { message: "Deployment town/web was refused: spec.selector is required" },
  },
  {
    name: "a server error about a child is an error to retry, and no refusal",
    fn: shopWith([web]),
    refuse: { "create Deployment web": answer(500, "etcd is full") },
    steps: `
      patch Shop corner (inventory): children=[Deployment web]; +inventory
      create Deployment web fails with 500
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a change to an immutable field is refused with a way out",
    fn: shopWith([deployment("web", 2)]),
    given: [settled({ fn: shopWith([web]) })],
    refuse: { "update Deployment web": answer(422, "it is invalid", IMMUTABLE) },
    steps: `
      update Deployment web fails with 422
      status Shop corner (report): Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
    data: { message: expect.stringContaining("delete Deployment town/web to have it made again") },
  },
  {
    name: "a child that may be replaced is deleted and made again when an immutable field changes",
    fn: shopWith([child(configMap("menu", { soup: "pea" }), { replace: true })]),
    given: [settled({ fn: shopWith([menu]) })],
    refuse: { "update ConfigMap menu": answer(422, "it is invalid", IMMUTABLE) },
    steps: `
      update ConfigMap menu fails with 422
      delete ConfigMap menu (replace: an immutable field changed): Background
      create ConfigMap menu (child): +controller corner-1; data.soup=pea; mark shop.corner-1=[child]`,
    reply: "reconcile.completed",
  },
  {
    name: "a replacement waits until the old child is gone",
    fn: shopWith([child(deployment("web", 2), { replace: true })]),
    given: [settled({ fn: shopWith([web]) })],
    refuse: { "update Deployment web": answer(422, "it is invalid", IMMUTABLE) },
    steps: `
      update Deployment web fails with 422
      delete Deployment web (replace: an immutable field changed): Foreground
      status Shop corner (report): Ready=False/ChildTerminating
      event Warning ChildTerminating on Shop corner`,
    reply: "reconcile.completed, ChildTerminating",
  },
  {
    name: "a child is not replaced while something else is wrong with its manifest",
    fn: shopWith([child(deployment("web", -1), { replace: true })]),
    given: [settled({ fn: shopWith([web]) })],
    refuse: {
      "update Deployment web": answer(422, "it is invalid", IMMUTABLE, NEGATIVE),
      "try Deployment web": answer(422, "it is invalid", NEGATIVE),
    },
    steps: `
      update Deployment web fails with 422
      status Shop corner (report): Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
  },
  {
    name: "a child of a kind that is not served holds up no other",
    fn: shopWith([object("example.dev/v1", "Till", "till"), menu], {
      owns: [kind("example.dev/v1", "Till"), kinds.ConfigMap],
    }),
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]; +inventory
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      status Shop corner (report): Ready=False/KindNotServed; Stalled=True/KindNotServed
      event Warning KindNotServed on Shop corner`,
    reply: "reconcile.failed, KindNotServed",
  },
  {
    name: "a child of an undeclared kind fails the pass before any child is made",
    fn: shopWith([menu, door]),
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: expect.stringContaining('Service is not among the kinds that function shop declares in "owns"') },
  },
  {
    name: "a child that is listed twice fails the pass",
    fn: shopWith([menu, menu]),
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: "ConfigMap town/menu is listed twice among the children" },
  },
  {
    name: "a child that sets its own finalizers fails the pass",
    fn: shopWith([configMap("menu", {}, { finalizers: ["example.dev/mine"] })]),
    steps: `
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: "ConfigMap menu sets metadata.finalizers, which the engine manages" },
  },
  {
    name: "a create that a terminating namespace forbids is an error to retry, and no refusal",
    fn: shopWith([menu]),
    given: [settled({ fn: shop() })],
    refuse: { "create ConfigMap menu": answer(403, "it is being terminated", { reason: "NamespaceTerminating" }) },
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu]
      create ConfigMap menu fails with 403
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a claim that may be replaced stays when it may not shrink",
    fn: claiming("5Gi"),
    given: [settled({ fn: claiming("10Gi") })],
    refuse: {
      "update PersistentVolumeClaim disk": answer(422, "it is invalid", {
        field: "spec.resources.requests.storage",
        message: "field can not be less than status.capacity",
      }),
    },
    steps: `
      update PersistentVolumeClaim disk fails with 422
      status Shop corner (report): Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
  },
  {
    name: "it also stays when a quota refuses the new one",
    fn: claiming("20Gi"),
    given: [settled({ fn: claiming("10Gi") })],
    refuse: {
      "update PersistentVolumeClaim disk": answer(422, "it is invalid", IMMUTABLE),
      "try PersistentVolumeClaim disk": answer(403, "exceeded quota"),
    },
    steps: `
      update PersistentVolumeClaim disk fails with 422
      status Shop corner (report): Ready=False/ChildRefused; Stalled=True/ChildRefused
      event Warning ChildRefused on Shop corner`,
    reply: "reconcile.failed, ChildRefused",
  },
]);
