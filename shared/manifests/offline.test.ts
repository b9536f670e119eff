import { expect, test } from "vitest";
import { generateCrd } from "../crd/index.ts";
import { apiGroup, defineFunction, kind, kinds, z } from "../index.ts";
import { KindNotServedError } from "../kube/errors.ts";
import { refTo } from "../kube/objects.ts";
import { OfflineCluster } from "./offline.ts";

const group = "example.dev";
const Queue = { group, kind: "Queue" };
const crd = (resource) =>
  generateCrd(
    defineFunction({ resource: { ...Queue, version: "v1", spec: z.object({}), ...resource }, reconcile: () => ({}) }),
  );
const object = (apiVersion, kind, name, metadata = {}) => ({ apiVersion, kind, metadata: { name, ...metadata } });
const map = (name, metadata) => object("v1", "ConfigMap", name, metadata);

test("what a hand-written manifest lacks is filled in, the same way each time", async () => {
  const read = () =>
    new OfflineCluster([map("a", { labels: null }), map("b")], { namespace: "shop" }).list(kinds.ConfigMap);
  const [a, b] = await read();
  const uid = expect.stringMatching(/^[\da-f-]{36}$/);
  expect(a.metadata).toEqual({ name: "a", namespace: "shop", uid, resourceVersion: "1", generation: 1 });
  expect(a.metadata.uid).not.toBe(b.metadata.uid);
  expect(await read()).toEqual([a, b]);
});

test("an owner reference without a uid gets its owner's, and a namespace in use exists", async () => {
  const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "a" }];
  const cluster = new OfflineCluster([map("b", { ownerReferences }), map("a", { uid: "given" })]);
  expect((await cluster.list(kinds.ConfigMap))[1].metadata.ownerReferences[0].uid).toBe("given");
  expect(await cluster.list(kinds.Namespace)).toMatchObject([{ metadata: { name: "default" } }]);
});

test("lists honour namespace, scope and selector, and give copies", async () => {
  const role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "r", { namespace: "stray" });
  const cluster = new OfflineCluster([
    map("a", { labels: { x: "1" } }),
    map("b"),
    map("c", { namespace: "other" }),
    role,
  ]);
  const names = async (kind, options) => (await cluster.list(kind, options)).map(({ metadata }) => metadata.name);
  (await cluster.list(kinds.ConfigMap))[0].metadata.name = "changed";
  expect(await names(kinds.ConfigMap, { namespace: "default" })).toEqual(["a", "b"]);
  expect(await names(kinds.ConfigMap, { selector: { matchLabels: { x: "1" } } })).toEqual(["a"]);
  expect(await names(kinds.ClusterRole, { namespace: "default" })).toEqual(["r"]);
  expect((await cluster.get(refTo(role))).metadata.namespace).toBeUndefined();
});

test("a Secret's stringData is read as data, unless only metadata is asked for", async () => {
  const secret = { ...object("v1", "Secret", "s", { namespace: "shop" }), stringData: { a: "hi" }, data: { b: "" } };
  const cluster = new OfflineCluster([secret]);
  expect((await cluster.get(refTo(secret))).data).toEqual({ a: "aGk=", b: "" });
  expect(await cluster.get(refTo(secret), { metadataOnly: true })).not.toHaveProperty("data");
});

test("a CRD in the state goes before the generated one, and both can be read", async () => {
  const theirs = crd({ version: ["v1beta1", "v2alpha1", "v1beta2"], scope: "Cluster", plural: "lines" });
  const cluster = new OfflineCluster([theirs], {
    crds: [crd(), crd({ kind: "Pool" })],
    kinds: [kind(`${group}/v1`, "Queue")],
  });
  expect(await cluster.resource(Queue)).toMatchObject({ version: "v1beta2", plural: "lines", namespaced: false });
  expect(await cluster.resource({ ...Queue, version: "v1" })).toBeUndefined();
  const crds = await cluster.list(kinds.CustomResourceDefinition);
  expect(crds.map(({ metadata }) => metadata.name)).toEqual(["lines.example.dev", "pools.example.dev"]);
});

test("kinds that are declared or appear are served, and no others", async () => {
  const declared = [kind(`${group}/v1`, "Policy"), apiGroup(group)];
  const cluster = new OfflineCluster([object(`${group}/v2`, "Box", "b")], { kinds: declared });
  expect((await cluster.kindsIn(group)).map(({ plural }) => plural)).toEqual(["boxes", "policies"]);
  const ref = { apiVersion: `${group}/v1`, namespace: "default", name: "absent" };
  expect(await cluster.get({ ...ref, kind: "Policy" })).toBeUndefined();
  await expect(cluster.get({ ...ref, kind: "Queue" })).rejects.toThrow(KindNotServedError);
});

test.for([
  ["ConfigMap default/a is given twice", [map("a"), map("a", { namespace: "default" })]],
  ["serves no example.dev/v9", [crd(), object(`${group}/v9`, "Queue", "q")]],
  ["ConfigMap default/a: metadata.finalizers", [map("a", { finalizers: "x" })]],
  ["CustomResourceDefinition x: spec", [object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "x")]],
])("a state is refused with the words %j", ([words, manifests]) => {
  expect(() => new OfflineCluster(manifests)).toThrow(words);
});
