// One installation of the chart, with two policies, orders, an author's function and the webhook, until it is uninstalled.
import { setTimeout as delay } from "node:timers/promises";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { HOLD_LABEL } from "../../shared/stored/keys.ts";
import { commandsOf } from "../support/manual.ts";
import { exampleCrd, MODES, namespaceRef, tracesOn } from "../support/policy.ts";
import { TestProcess } from "../support/process.ts";
import { UNMOOR, WITH_QUEUE } from "./images.ts";
import { run } from "./run.ts";
import {
  env,
  eventually,
  gone,
  helm,
  k8s,
  kubectl,
  momentOf,
  newNamespace,
  podsIn,
  rolledOut,
  SYSTEM,
  useEmptyCluster,
  useHistory,
} from "./support/cluster.ts";
import { installRelease, ORDER, startOperator } from "./support/operator.ts";
import { allRunning, deleteBy, endOf, IN_ORDER, openShop, PODS, SHOP_FINALIZER, SHOPS } from "./support/shop.ts";

const queueIn = (namespace, name, spec = {}) => ({
  apiVersion: "real.unmoor.dev/v1",
  kind: "Queue",
  metadata: { namespace, name },
  spec,
});
const readinessOf = async (queue) => (await k8s.get(queue)).status?.conditions?.find(({ type }) => type === "Ready");
const noted = (queue, note) =>
  eventually(`a pass to note ${note}`, async () => (await k8s.get(queue)).status?.note === note);

useEmptyCluster(["queues.real.unmoor.dev", "widgets.example.com"]);

beforeAll(async () => {
  await k8s.create(exampleCrd("Widget"));
  const values = await run([
    ...["unmoor", "manifests", "teardown-policy", "teardown-order", "test/real/fixtures/queue.ts", `--policy=${ORDER}`],
    ...["--target=kubernetes", `--image=${WITH_QUEUE}`, "--helm-values"],
  ]);
  const policies = `--set-file=policies.shops=${SHOPS},policies.operator=infra/deploy/policies/operator.yaml`;
  await helm(["install", "unmoor", "infra/deploy/chart", "--values=-", policies, "--set=webhook.enabled=true"], values);
  await rolledOut();
  const probe = queueIn("default", "probe");
  await eventually("kube-proxy to learn of the webhook", () => k8s.client.create(probe, { dryRun: true }));
});

const history = useHistory("/api/v1/pods", "/apis/example.com/v1/widgets");

/** The kinds of the first three to end. A Widget ends when it is gone, and a Pod when it is told to stop. */
function firstEndsIn(namespace) {
  return history
    .filter(({ object }) => object.metadata.namespace === namespace)
    .filter(({ type, object }) => (object.kind === "Pod" ? object.metadata.deletionTimestamp : type === "DELETED"))
    .sort((a, b) => momentOf(a) - momentOf(b))
    .slice(0, 3)
    .map(({ object }) => object.kind);
}

async function openQueue() {
  const queue = await k8s.create(queueIn(await newNamespace(), "queue", { pods: PODS }));
  await allRunning(queue.metadata.namespace);
  return queue;
}

describe.concurrent("deletion", () => {
  test.for(MODES)("a policy keeps the broker until its workers have stopped: %s", async (mode, { expect }) => {
    const { namespace, shop } = await openShop();
    await deleteBy(mode, shop);
    expect(await endOf(namespace, history)).toEqual(IN_ORDER);
    await gone(mode === "namespace" ? namespaceRef(namespace) : shop);
  });

  test.for(["Background", "Foreground"])("so does a function: %s", async (mode, { expect }) => {
    const queue = await openQueue();
    await deleteBy(mode, queue);
    expect(await endOf(queue.metadata.namespace, history)).toEqual(IN_ORDER);
    await gone(queue);
  });

  test("without a policy, the broker is stopped while its workers still run", async ({ expect }) => {
    const { namespace, shop } = await openShop({ covered: false });
    await deleteBy("Foreground", shop);
    expect(await endOf(namespace, history)).toEqual(IN_ORDER.toReversed());
  });

  test("orphan deletion stops no Pod, and takes the holds off", async ({ expect }) => {
    const { namespace, shop } = await openShop();
    await deleteBy("Orphan", shop);
    await gone(shop);
    const pods = await podsIn(namespace);
    expect(pods.map(({ metadata, status }) => metadata.deletionTimestamp ?? status.phase)).toEqual(
      Array(3).fill("Running"),
    );
    expect(pods.flatMap(tracesOn)).toEqual([]);
  });

  test("an operator finalizes its resources while its namespace is deleted", async ({ expect }) => {
    const { namespace } = await startOperator();
    await k8s.delete(namespaceRef(namespace));
    await gone(namespaceRef(namespace));
    expect(firstEndsIn(namespace)).toEqual(["Widget", "Widget", "Pod"]);
  });

  test("with Wait, one helm uninstall lets the operator finalize its resources", async ({ expect }) => {
    const { namespace, parts, order, uninstall } = await installRelease("Wait");
    await uninstall();
    for (const each of [...parts, order]) await gone(each);
    expect(firstEndsIn(namespace)).toEqual(["Widget", "Widget", "Pod"]);
  });

  test("with Refuse, helm uninstall fails until the operator has done so", async ({ expect }) => {
    const { namespace, parts, order, uninstall } = await installRelease("Refuse");
    await expect(uninstall()).rejects.toThrow();
    for (const part of parts) expect((await k8s.get(part)).metadata.deletionTimestamp).toBeUndefined();
    await eventually("the Widgets to go", () => firstEndsIn(namespace).length >= 2);
    await eventually("an uninstall to succeed", () => uninstall().catch(() => false));
    await k8s.delete(order);
    for (const each of [...parts, order]) await gone(each);
    expect(firstEndsIn(namespace)).toEqual(["Widget", "Widget", "Pod"]);
  });

  test("without a policy, the operator goes first and its resources are stuck", async ({ expect }) => {
    const { namespace, widgets } = await startOperator({ covered: false });
    await k8s.delete(namespaceRef(namespace));
    await eventually("the operator to go", async () => (await podsIn(namespace)).length === 0);
    for (const widget of widgets) {
      expect((await k8s.get(widget)).metadata.finalizers).toEqual(["example.com/clean-up"]);
      await k8s.removeFinalizer(widget, "example.com/clean-up");
    }
  });
});

test("the manual's commands reach the manual trigger through a forwarded port", async () => {
  const namespace = await newNamespace();
  await k8s.create(queueIn(namespace, "prod"));
  await kubectl(["create", "serviceaccount", "deployer", `-n=${namespace}`]);
  await kubectl(["create", "role", "deployer", "--verb=update", "--resource=queues", `-n=${namespace}`]);
  const subject = `--serviceaccount=${namespace}:deployer`;
  await kubectl(["create", "rolebinding", "deployer", "--role=deployer", subject, `-n=${namespace}`]);
  // This installation's function is queue, and kubectl chooses a free port.
  const [forward, trigger] = commandsOf("docs/security.md")
    .filter((command) => command.startsWith("kubectl"))
    .map((command) => command.replace("cluster", "queue").replaceAll("fleet", namespace));

  const tunnel = new TestProcess("sh", ["-c", `exec ${forward.replace("8080", "")}`], { env });
  onTestFinished(() => tunnel.stop());
  const [, port] = await tunnel.waitForLine(/^Forwarding from 127\.0\.0\.1:(\d+)/);
  expect(await run(["sh", "-c", trigger.replace("8080", port)], { env })).toContain(`Queue ${namespace}/prod`);
});

test("no write is refused during a rolling restart of every part", async () => {
  const queue = await k8s.create(queueIn(await newNamespace(), "busy"));
  const write = (note) => k8s.patch(queue, { spec: { note } });
  await expect(write("forbidden")).rejects.toThrow("must not be forbidden");
  const before = (await podsIn(SYSTEM)).map(({ metadata }) => metadata.name);

  const refusals = [];
  let [writes, restarting] = [0, true];
  const keepWriting = async () => {
    for (; restarting; await delay(20)) await write(`${++writes}`).catch((error) => refusals.push(error.message));
  };
  const restart = kubectl(["rollout", "restart", "deployments", `-n=${SYSTEM}`]).then(rolledOut);
  await Promise.all([
    ...[1, 2, 3].map(keepWriting),
    restart.finally(() => {
      restarting = false;
    }),
  ]);

  expect(refusals, `of ${writes} writes`).toEqual([]);
  expect(before).toHaveLength(10);
  expect((await podsIn(SYSTEM)).filter(({ metadata }) => before.includes(metadata.name))).toEqual([]);
  await write("last");
  await noted(queue, "last");
});

/** Deleting a Pod always warns it first. This sends SIGKILL from a Pod that sees the node's processes. */
function killerOf({ metadata, spec }, namespace) {
  const script = `for p in /proc/[0-9]*; do tr '\\0' '\\n' <$p/environ | grep -qx HOSTNAME=${metadata.name} && kill -9 \${p#/proc/}; done`;
  const containers = [{ name: "killer", image: UNMOOR, command: ["sh", "-c", script] }];
  const placement = { nodeName: spec.nodeName, hostPID: true, restartPolicy: "Never" };
  return { apiVersion: "v1", kind: "Pod", metadata: { namespace, name: "killer" }, spec: { ...placement, containers } };
}

test("a teardown whose leader is killed is finished in order by the next", async () => {
  const lease = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", namespace: SYSTEM, name: "unmoor-watcher" };
  const { namespace, shop, workers } = await openShop();
  await k8s.addFinalizer(workers);
  await deleteBy("Foreground", shop);

  const { holderIdentity } = (await k8s.get(lease)).spec;
  const leader = await k8s.get({
    apiVersion: "v1",
    kind: "Pod",
    namespace: SYSTEM,
    name: holderIdentity.split("_")[0],
  });
  await k8s.create(killerOf(leader, namespace));
  const death = await eventually(
    "the leader to die",
    async () => (await k8s.get(leader)).status.containerStatuses[0].lastState.terminated,
  );
  expect(death.exitCode).toBe(137);
  await k8s.removeFinalizer(workers);

  expect(await endOf(namespace, history)).toEqual(IN_ORDER);
  await gone(shop);
  expect((await k8s.get(lease)).spec.holderIdentity).not.toBe(holderIdentity);
});

test("an object whose pass runs out of memory says so, and its neighbours go on", async () => {
  const namespace = await newNamespace();
  const greedy = await k8s.create(queueIn(namespace, "greedy", { greedy: true }));
  await eventually("the object to say ProcessDied", async () => (await readinessOf(greedy))?.reason === "ProcessDied");
  expect(await readinessOf(greedy)).toMatchObject({ status: "False", message: expect.stringContaining("memory") });
  const replicas = await podsIn(SYSTEM, { "app.kubernetes.io/component": "queue" });
  expect(replicas.map(({ status }) => status.containerStatuses[0].lastState.terminated?.exitCode)).toContain(137);

  await noted(await k8s.create(queueIn(namespace, "neighbour", { note: "served" })), "served");
  await k8s.patch(greedy, { spec: { greedy: false, note: "mended" } });
  await noted(greedy, "mended");
  expect(await readinessOf(greedy)).toMatchObject({ status: "True" });
});

test("helm uninstall releases every finalizer and hold, and deletes nothing of the user's", async () => {
  const [{ namespace }, queue] = await Promise.all([openShop(), openQueue()]);
  const objects = async () => {
    const kinds = "queues,configmaps,deployments,replicasets,statefulsets,pods";
    const { items } = JSON.parse(await kubectl(["get", kinds, "-A", "-o=json"]));
    return items.filter(({ metadata }) => [namespace, queue.metadata.namespace].includes(metadata.namespace));
  };
  const describeAll = (list) =>
    list.map(({ kind, metadata }) => [kind, metadata.name, metadata.uid, metadata.deletionTimestamp]);
  const isWitness = ({ metadata }) => metadata.name.includes("-unmoor-");
  const ties = (list) =>
    list.flatMap(({ metadata }) => [
      ...(metadata.finalizers ?? []),
      ...(metadata.labels?.[HOLD_LABEL] ? [HOLD_LABEL] : []),
    ]);
  const before = await objects();
  expect(ties(before)).toEqual(expect.arrayContaining([HOLD_LABEL, "unmoor.dev/queue", SHOP_FINALIZER]));

  await helm(["uninstall", "unmoor", "--wait"]);

  const after = await objects();
  expect(describeAll(after)).toEqual(describeAll(before.filter((object) => !isWitness(object))));
  expect(ties(after)).toEqual([]);
  expect(
    await kubectl([
      "get",
      "deployments,validatingadmissionpolicies,validatingwebhookconfigurations",
      "-A",
      "-o=name",
      "--selector=app.kubernetes.io/name=unmoor",
    ]),
  ).toBe("");
});
