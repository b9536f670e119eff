import { describe, expect, onTestFinished, test, vi } from "vitest";
import { mark, requests as requestsIn } from "../../infra/testing/audit.ts";
import { useCluster } from "../../infra/testing/cluster.ts";
import { runPass } from "../../shared/engine/index.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { child, children, kinds, matching, need, stage } from "../../shared/index.ts";
import { silentLogger } from "../../shared/log.ts";
import { appCrd, configMap, setUpApp } from "../support/app.ts";
import { waitForCollector } from "../support/garbage-collector.ts";

const cluster = useCluster({ crds: [appCrd] });

const twoStages = {
  reconcile: () => ({ children: ["a", "b", "control"].map((name) => configMap(name, { name })) }),
  teardown: () => [
    stage("workers", children(kinds.ConfigMap, ["a", "b"])),
    stage("control", children(kinds.ConfigMap)),
  ],
  paused: ({ metadata }) => metadata.annotations?.paused,
};

async function setUp(behaviour = twoStages) {
  const app = await setUpApp(cluster, { onTestFinished }, behaviour);
  /** The reply to one event, and the requests that it caused for anything but the namespace, definitions and Events. */
  const send = async (hints, type: string = EventType.resourceChanged) => {
    const since = await mark(cluster.plane);
    const reply = await app.send({ id: "1", source: "/test", type, data: { ...app.ref(), hints } });
    const requests = (await requestsIn(cluster.plane, { since, user: "unmoor" }))
      .filter(({ resource }) => resource === "apps" || resource === "configmaps")
      .map(({ verb, resource }) => `${verb} ${resource}`);
    return { reply, requests };
  };
  return { app, send };
}

test("a new parent and its namespace are read together, and once", async () => {
  const { app } = await setUp();
  await app.create();
  const client = app.account.client.with({});
  onTestFinished(() => client.close());
  const steps = [];
  vi.spyOn(client, "get").mockImplementation((ref, options) => {
    steps.push(`get ${ref.kind}`);
    return app.account.client.get(ref, options).finally(() => steps.push("answer"));
  });
  await runPass(app.fn, { ...app.ref(), hints: { marked: 0 } }, { reader: client, log: silentLogger });
  expect(steps.slice(0, 3)).toEqual(["get App", "get Namespace", "answer"]);
  expect(steps.lastIndexOf("get Namespace")).toBe(1);
});

test("G6: a new parent is not deleted for an earlier namespace of the same name", async () => {
  const { app } = await setUp();
  await app.create();
  const client = app.account.client.with({});
  onTestFinished(() => client.close());
  // The request for the parent may be answered much later than the one beside it.
  const earlier = [{ apiVersion: "v1", kind: "Namespace", metadata: { deletionTimestamp: "2020-01-01T00:00:00Z" } }];
  vi.spyOn(client, "get").mockImplementation(
    async (ref, options) => (ref.kind === "Namespace" && earlier.pop()) || app.account.client.get(ref, options),
  );
  const runtime = { reader: client, writer: client, log: silentLogger };
  const { data } = await runPass(app.fn, { ...app.ref(), hints: { marked: 0 } }, runtime);
  expect(earlier).toEqual([]);
  expect(new Set(data.writes.map(({ verb }) => verb))).toEqual(new Set(["patch", "create", "status"]));
});

test("a teardown reads nothing twice that is both a child and an input, or listed by both a hook and a stage", async () => {
  const selector = { matchLabels: { part: "member" } };
  const { app, send } = await setUp({
    reconcile: () => ({ children: [configMap("key")] }),
    needs: () => ({ key: need(kinds.ConfigMap, "key") }),
    teardown: () => [stage("members", matching(kinds.ConfigMap, selector, { delete: false }))],
  });
  await app.put({ ...configMap("member"), metadata: { name: "member", labels: selector.matchLabels } });
  await app.create();
  await send();
  await cluster.delete(app.ref());
  // The two are the key and the witness.
  const reads = async () => (await send()).requests.filter((request) => /^(get|list) configmaps/.test(request));
  expect(await reads()).toEqual(["get configmaps", "get configmaps", "list configmaps"]);
  app.fn.whileDeleting = (_app, { list }) => list(kinds.ConfigMap, selector).then(() => ({}));
  expect(await reads()).toEqual(["get configmaps", "get configmaps", "list configmaps"]);
});

describe("a follow-up", () => {
  /** The follow-up has the hints that were true when the first stage ended, however much has changed since. */
  async function afterFirstStage() {
    const { app, send } = await setUp();
    await app.create();
    const created = await send({ marked: 0 });
    const worker = await cluster.get(app.object("ConfigMap", "a"));
    await cluster.delete(app.ref());
    const first = await send({ marked: 3 });
    const { resourceVersion } = (await cluster.get(app.ref())).metadata;
    const followUp = () => send({ marked: 1, resourceVersion }, EventType.stageCompleted);
    return { app, worker, followUp, before: [...created.requests, ...first.requests] };
  }

  test("ends a life that has taken nine writes", async () => {
    const { app, followUp, before } = await afterFirstStage();
    expect([...before, ...(await followUp()).requests].filter((request) => !request.startsWith("get"))).toEqual([
      ...["patch apps", "patch configmaps", "patch configmaps", "patch configmaps", "patch apps"],
      ...["delete configmaps", "delete configmaps"],
      ...["delete configmaps", "patch apps"],
    ]);
    expect(await cluster.get(app.ref())).toBeUndefined();
  });

  test("reads the parent and each child once", async () => {
    const { followUp } = await afterFirstStage();
    const reads = (await followUp()).requests.filter((request) => request.startsWith("get"));
    expect(reads).toEqual(["get apps", "get configmaps", "get configmaps", "get configmaps"]);
  });

  test("G3: that comes after a child of the first stage was put back deletes nothing of the second", async () => {
    const { app, worker, followUp } = await afterFirstStage();
    const { uid: _uid, resourceVersion: _version, managedFields: _fields, ...metadata } = worker.metadata;
    await cluster.create({ ...worker, metadata: { ...metadata, finalizers: ["test.unmoor.dev/draining"] } });
    expect((await followUp()).reply).toMatchObject({ type: EventType.teardownWaiting, data: { stage: "workers" } });
    expect(await cluster.get(app.object("ConfigMap", "control"))).toBeDefined();
  });

  test("G7: sees that the object was paused meanwhile", async () => {
    const { app, followUp } = await afterFirstStage();
    await cluster.plane.client.patch(app.ref(), { metadata: { annotations: { paused: "yes" } } });
    expect((await followUp()).reply.data.reason).toBe("Paused");
    expect(await cluster.get(app.object("ConfigMap", "control"))).toBeDefined();
  });

  test("G6: deletes nothing that was orphaned meanwhile", async () => {
    const { app, followUp } = await afterFirstStage();
    await waitForCollector(cluster.client);
    await cluster.delete(app.ref(), "Orphan");
    await cluster.waitFor(app.object("ConfigMap", "control"), ({ metadata }) => !metadata.ownerReferences?.length);
    expect((await followUp()).reply.data.reason).toBe("Orphaned");
    expect(await cluster.get(app.object("ConfigMap", "control"))).toBeDefined();
  });
});

describe("independent children", () => {
  const parts = (value) => ["a", "b", "c"].map((name) => configMap(name, { value }));
  const reconcile = ({ spec }) => {
    const [a, b, c] = parts(spec.value);
    return { independent: true, children: [a, child(b, { after: [a] }), c] };
  };

  test("are written together, and before one that comes after them", async () => {
    const { app } = await setUp({ reconcile });
    const client = app.account.client.with({});
    onTestFinished(() => client.close());
    const steps = [];
    vi.spyOn(client, "apply").mockImplementation(async (manifest, options) => {
      steps.push(`send ${manifest.metadata.name}`);
      return app.account.client.apply(manifest, options).finally(() => steps.push("answer"));
    });
    await app.create();
    await app.pass("app", client);
    expect(steps).toEqual(["send a", "send c", "answer", "answer", "send b", "answer"]);
  });

  test("share the read that shows their parent to be alive", async () => {
    const { app, send } = await setUp({ reconcile });
    await app.create();
    await send({ marked: 0 });
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    const { requests } = await send({ marked: 3 });
    expect(requests.filter((request) => request === "patch configmaps")).toHaveLength(3);
    expect(requests.filter((request) => request === "get apps")).toHaveLength(2);
  });

  test("are not held up by one whose name is taken, unless they come after it", async () => {
    const { app } = await setUp({ reconcile });
    await app.put(configMap("a"));
    await app.create();
    const { data } = await app.pass();
    expect(data.writes.filter(({ verb }) => verb === "create").map(({ target }) => target)).toEqual([
      `ConfigMap ${app.namespace}/c`,
    ]);
  });
});

describe("an object without an inventory", () => {
  test("that was edited before its first pass costs no list", async () => {
    const { app, send } = await setUp();
    const { apiVersion, kind, ...metadata } = app.ref();
    for (const value of ["one", "two"]) {
      await cluster.plane.client.apply({ apiVersion, kind, metadata, spec: { value } }, { fieldManager: "kubectl" });
    }
    const { reply, requests } = await send({ marked: 0 });
    expect(reply.type).toBe(EventType.reconcileCompleted);
    expect(requests).not.toContain("list configmaps");
  });

  test("that has had a pass is searched for, whatever the watcher has counted", async () => {
    const { app, send } = await setUp();
    await app.create();
    await send({ marked: 0 });
    await cluster.plane.client.patch(app.ref(), { metadata: { annotations: null, finalizers: null } });
    expect((await send({ marked: 0 })).requests).toContain("list configmaps");
  });
});

describe("a ConfigMap that version 0.1.0 made by POST", () => {
  const CHILD = "patch configmaps/child 200";

  async function made() {
    const { app } = await setUp({
      reconcile: ({ spec }) => ({ children: [{ ...configMap("child"), ...spec.child }] }),
    });
    const ref = app.object("ConfigMap", "child");
    const childWrites = async () => (await app.writesDuring(app.pass)).filter((line) => line.includes("configmaps"));
    /** The writes to the child that it takes to get there, after which it is at rest. */
    const become = async (child) => {
      const { apiVersion, kind, ...metadata } = app.ref();
      await cluster.apply({ apiVersion, kind, metadata, spec: { child } });
      const written = await childWrites();
      expect(await childWrites()).toEqual([]);
      return written;
    };
    const edit = (patch, fieldManager = "person") => cluster.plane.client.patch(ref, patch, { fieldManager });
    // This is the request by which that version made it.
    const { client } = app.account;
    vi.spyOn(client, "apply").mockImplementationOnce(
      ({ metadata: { resourceVersion: _, ...metadata }, ...body }, options) =>
        client.create({ ...body, metadata }, options),
    );
    expect(await become({ data: { a: "1", b: "1", empty: "" } })).toEqual(["create configmaps/child 201"]);
    return { app, become, edit, childWrites, live: () => cluster.get(ref) };
  }

  test("has its fields handed over before its first change, and then loses whichever are dropped", async () => {
    const { become, live } = await made();
    expect(await become({ data: { a: "2", b: "1", c: "1", empty: "" } })).toEqual([CHILD, CHILD]);
    expect(await become({ data: { a: "3", b: "1", empty: "" } })).toEqual([CHILD]);
    expect(await become({ data: { a: "3" } })).toEqual([CHILD]);
    expect((await live()).data).toEqual({ a: "3" });
    expect(await become({ data: { b: "2" } })).toEqual([CHILD]);
    expect((await live()).data).toEqual({ b: "2" });
  });

  test("loses its data in its very first update, and keeps what others have added", async () => {
    const { become, edit, live } = await made();
    await edit({ metadata: { labels: { theirs: "1" } }, data: { theirs: "1" } });
    await become({});
    expect((await live()).data).toEqual({ theirs: "1" });
    expect((await live()).metadata.labels.theirs).toBe("1");
  });

  test("still loses a key after more editors than the server keeps track of", async () => {
    const { become, edit, childWrites, live } = await made();
    const written = [];
    for (let editor = 0; editor < 12; editor++) {
      await edit({ metadata: { labels: { [`by-${editor}`]: "1" } } }, `editor-${editor}`);
      written.push(...(await childWrites()));
    }
    expect(written).toEqual([CHILD]);
    await become({ data: { a: "1" } });
    expect((await live()).data).toEqual({ a: "1" });
    expect((await live()).metadata.labels["by-0"]).toBe("1");
  });

  test.for([{ a: "theirs" }, { b: null }, { empty: null }])("is put right after the edit %j", async (data) => {
    const { edit, childWrites, live } = await made();
    await edit({ data });
    expect(await childWrites()).toEqual([CHILD]);
    expect((await live()).data).toEqual({ a: "1", b: "1", empty: "" });
  });

  test("is adopted by the next parent of that name after an orphan deletion", async () => {
    const { app, become, live } = await made();
    const { uid } = (await live()).metadata;
    await waitForCollector(cluster.client);
    await cluster.delete(app.ref(), "Orphan");
    await cluster.waitUntilGone(app.ref());
    await become({ data: { a: "2" } });
    expect(await live()).toMatchObject({ metadata: { uid, ownerReferences: [{ kind: "App" }] } });
    expect((await live()).data).toEqual({ a: "2" });
  });
});

describe("a new ConfigMap", () => {
  test("is refused if it has a field that ConfigMaps lack", async () => {
    const { app } = await setUp({ reconcile: () => ({ children: [{ ...configMap("child", { a: "1" }), date: {} }] }) });
    await app.create();
    const { reason, message } = (await app.pass()).data;
    expect(`${reason}: ${message}`).toMatch(/^ChildRefused: .*\.date: field not declared/);
    expect(await cluster.get(app.object("ConfigMap", "child"))).toBeUndefined();
  });
});
