import { beforeAll, expect, test } from "vitest";
import teardownPolicy from "../../functions/teardown-policy/index.ts";
import { useCluster } from "../../infra/testing/index.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import { deriveFromManifests } from "../../shared/engine/index.ts";
import library from "../fixtures/released/library.ts";
import { kubeconfigToRun } from "../support/accounts.ts";
import { expectOrder } from "../support/order.ts";
import { runCli, startCli, type TestProcess } from "../support/process.ts";
import { objectsIn, restore, STATE } from "../support/released.ts";

// This build takes over a cluster as the first release left it.

const k8s = useCluster({ crds: [library, teardownPolicy].map(generateCrd) });
let run: TestProcess;

const cleanupsIn = (namespace) =>
  run
    .logs()
    .filter((entry) => entry.message === "cleaned up" && entry.in === namespace)
    .map(({ name, hasKey }) => ({ name, hasKey }));

const waitsAt = (stage) => (object) => JSON.stringify(object.status).includes(`stage ${stage} has been waiting`);

beforeAll(async () => {
  await restore(k8s, STATE);
  const args = ["test/fixtures/released/library.ts", "teardown-policy", "--kubeconfig"];
  const { code, stderr } = await runCli(["install", ...args, k8s.unmoor.kubeconfig]);
  if (code !== 0) throw new Error(stderr);
  const policies = await deriveFromManifests(
    [teardownPolicy],
    STATE.filter(({ kind }) => kind === "TeardownPolicy"),
  );
  const kubeconfig = await kubeconfigToRun(k8s, library, teardownPolicy, ...policies);
  run = startCli(["run", ...args, kubeconfig, "--port=0", "--log-level=debug"]);
  await run.waitForLog("watching");
});

test("what the release left at rest needs no write", async () => {
  for (const object of ["Library at-rest/main", "ConfigMap covered/main", "TeardownPolicy ordered"]) {
    await run.waitForLog({ message: "reply received", type: "dev.unmoor.reconcile.completed", object });
  }
  const filters = [{ namespace: "at-rest" }, { namespace: "covered" }, { resource: "teardownpolicies" }];
  const requests = (await Promise.all(filters.map((filter) => k8s.requests({ user: "unmoor", ...filter })))).flat();
  expect(requests.map(({ name }) => name)).toEqual(expect.arrayContaining(["rules", "desk", "key", "ordered"]));
  expect(requests.filter(({ verb }) => !["get", "list", "watch"].includes(verb))).toEqual([]);
});

test("a ConfigMap that the release made by POST loses a field that the function drops", async () => {
  const { parent, rules } = objectsIn("at-rest");
  expect(rules.metadata.managedFields).toMatchObject([{ operation: "Update" }]);
  await k8s.patch(parent, { spec: { rules: { food: null, talk: "never" } } });
  const changed = await k8s.waitFor(rules, ({ data }) => data.talk === "never");
  expect(changed.data).toEqual({ talk: "never" });
  expect(changed.metadata.uid).toBe(rules.metadata.uid);
});

test("a parent that the release left at rest is torn down in order, though the garbage collector goes first", async () => {
  const { parent, witness, door, desk, rules, shelves, key } = objectsIn("at-rest");
  await k8s.addFinalizer(door);
  await k8s.delete(key);
  await k8s.delete(parent, "Foreground");
  await k8s.waitFor(parent, waitsAt("traffic"));
  await k8s.waitUntilGone(witness);
  expect(cleanupsIn("at-rest")).toEqual([]);

  await k8s.removeFinalizer(door);
  for (const object of [parent, key]) await k8s.waitUntilGone(object);
  await expectOrder(k8s, { traffic: [door], app: [desk], config: [rules], storage: [shelves] });
  await run.waitForLog({ in: "at-rest", name: "archive" });
  expect(cleanupsIn("at-rest")).toEqual([
    { name: "deregister", hasKey: true },
    { name: "archive", hasKey: true },
  ]);
});

test("a teardown that the release began goes on where it stood, and repeats no cleanup", async () => {
  const { parent, witness, desk, rules, shelves, key } = objectsIn("mid-teardown");
  const object = "Library mid-teardown/main";
  await run.waitForLog({ message: "reply received", type: "dev.unmoor.teardown.waiting", object, stage: "app" });
  expect((await k8s.get(parent)).metadata.annotations).toEqual(parent.metadata.annotations);
  expect(await k8s.deleteOrder({ namespace: "mid-teardown", user: "unmoor" })).toEqual([]);

  await k8s.removeFinalizer(desk);
  for (const each of [parent, key, witness]) await k8s.waitUntilGone(each);
  await expectOrder(k8s, { config: [rules], storage: [shelves] });
  await run.waitForLog({ in: "mid-teardown", name: "archive" });
  expect(cleanupsIn("mid-teardown")).toEqual([{ name: "archive", hasKey: true }]);
});

test("a target that the release covered is torn down in its policy's order", async () => {
  const { parent, witness, door, shelves } = objectsIn("covered");
  await k8s.delete(parent);
  for (const object of [parent, witness]) await k8s.waitUntilGone(object);
  await expectOrder(k8s, { traffic: [door], storage: [shelves] });
});
