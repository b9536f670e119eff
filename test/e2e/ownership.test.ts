import { beforeAll, describe, it } from "vitest";
import { install } from "../../infra/deploy/install.ts";
import { writes } from "../../infra/testing/audit.ts";
import { useCluster } from "../../infra/testing/cluster.ts";
import { until } from "../../infra/testing/wait.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { child, childName, children, defineFunction, kinds, stage } from "../../shared/index.ts";
import { HOLD_LABEL, inventoryOf, seal } from "../../shared/stored/index.ts";
import { appCrd, appResource, conditionOf, configMap, marksOf, service, setUpApp, workload } from "../support/app.ts";

const globalResource = { ...appResource, kind: "Global", scope: "Cluster" };
const cluster = useCluster({
  crds: [appCrd, generateCrd(defineFunction({ resource: globalResource, reconcile() {} }))],
});
beforeAll(() => install(cluster.client, [], {}));

const { ClusterRole, ConfigMap, Deployment, Secret, Service, StatefulSet } = kinds;
const INVENTORY = "unmoor.dev/inventory.app";
const role = (name) => ({ apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: { name } });
const secret = (name, key) => ({ apiVersion: "v1", kind: "Secret", metadata: { name }, stringData: { key } });
const owners = async (target) => (await cluster.get(target)).metadata.ownerReferences?.map(({ uid }) => uid);

const twoStages = {
  reconcile: () => ({ children: [configMap("first"), configMap("second")] }),
  teardown: () => [stage("first", children(ConfigMap, ["first"])), stage("second", children(ConfigMap))],
};

describe.concurrent("names", () => {
  it("two long names that differ at the end get children of their own", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      owns: [Service],
      reconcile: (parent) => ({ children: [service(childName(parent, "web"))] }),
      teardown: () => [stage("web", children(Service))],
    });
    const [a, b] = ["a", "b"].map((last) => `${"1.long".padEnd(252, "x")}${last}`);
    const list = () => cluster.client.list(Service, { namespace: app.namespace });
    await app.start();
    await app.ready({}, b);
    const before = await list();
    await app.ready({}, a);
    expect(await list()).toHaveLength(2);
    await cluster.delete(app.ref(a));
    await cluster.waitUntilGone(app.ref(a));
    expect(await list()).toEqual(before);
  });

  it("a name that is taken is reported, and its holder never touched", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      owns: [Secret, ConfigMap],
      reconcile: ({ metadata, spec }) => ({ children: [secret(spec.value, metadata.name), configMap(metadata.name)] }),
      teardown: () => [stage("secrets", children(Secret))],
    });
    await app.put(secret("by-hand", "a person's"));
    await app.start();
    await app.ready({ value: "of-a" }, "a");
    const list = () => cluster.client.list(Secret, { namespace: app.namespace });
    const before = await list();
    for (const [name, value, whose] of [
      ["b", "by-hand", "was not made for this App"],
      ["c", "of-a", "belongs to App a"],
    ]) {
      await app.create({ value }, name);
      const ready = conditionOf(await app.waitFor("Ready", "False", name), "Ready");
      expect(ready).toMatchObject({ reason: "ChildConflict", message: expect.stringContaining(whose) });
      expect(await cluster.get(app.object("ConfigMap", name))).toBeUndefined();
      expect(await app.writesDuring(() => app.pass(name))).toEqual([]);
      await cluster.delete(app.ref(name));
      await cluster.waitUntilGone(app.ref(name));
    }
    expect(await list()).toEqual(before);

    await app.create({ value: "by-hand" }, "d");
    await app.waitFor("Ready", "False", "d");
    await cluster.delete(app.object("Secret", "by-hand"));
    await app.waitFor("Ready", "True", "d");
  });
});

describe.concurrent("an immutable field", () => {
  async function change(test, options) {
    const app = await setUpApp(cluster, test, {
      owns: [StatefulSet],
      reconcile: ({ spec }) => ({
        children: [child(workload("StatefulSet", "db", spec.container, { app: spec.value }), options)],
      }),
    });
    await app.start();
    await app.ready();
    const db = app.object("StatefulSet", "db");
    await cluster.addFinalizer(db);
    return { app, db, uid: (await cluster.get(db)).metadata.uid };
  }

  it("leaves the child untouched and names the refusal", async ({ expect, ...test }) => {
    const { app, db, uid } = await change(test, {});
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    const { reason, message } = conditionOf(await app.waitFor("Stalled"), "Stalled");
    expect([reason, message]).toEqual(["ChildRefused", expect.stringMatching(/Forbidden.*delete StatefulSet/)]);
    const { metadata } = await cluster.get(db);
    expect([metadata.uid, metadata.generation, metadata.deletionTimestamp]).toEqual([uid, 1, undefined]);
  });

  it("causes one delete, a wait and one create where that was asked for", async ({ expect, ...test }) => {
    const { app, db, uid } = await change(test, { replace: true });
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    expect(conditionOf(await app.waitFor("Ready", "False"), "Ready").reason).toBe("ChildTerminating");
    for (let round = 0; round < 3; round++) await app.pass();
    await cluster.removeFinalizer(db);
    await app.waitFor("Ready");
    expect((await cluster.get(db)).metadata.uid).not.toBe(uid);
    const accepted = (await writes(cluster.plane, { namespace: app.namespace, resource: "statefulsets" })).filter(
      ({ code }) => code < 300,
    );
    expect(accepted.map(({ verb, code }) => `${verb} ${code}`)).toEqual(["patch 201", "delete 200", "patch 201"]);
  });

  it("does not delete the child for a manifest that could not be created either", async ({ expect, ...test }) => {
    const { app, db } = await change(test, { replace: true });
    await cluster.patch(app.ref(), { spec: { value: "two", container: { name: "Not Valid" } } });
    expect(conditionOf(await app.waitFor("Ready", "False"), "Ready").reason).toBe("ChildRefused");
    expect((await cluster.get(db)).metadata.deletionTimestamp).toBeUndefined();
  });
});

describe.concurrent("a child", () => {
  it("is not mistaken for its copy, which only loses the hold that came with it", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, twoStages);
    await app.start();
    await app.ready();
    const { labels, annotations } = (await cluster.get(app.object("ConfigMap", "second"))).metadata;
    const copy = await app.put({ ...configMap(""), metadata: { name: "copy", labels, annotations } });
    await cluster.waitFor(copy, (object) => marksOf(object).length === 0);
    await cluster.delete(app.ref());
    await cluster.waitUntilGone(app.ref());
    const left = await cluster.client.list(ConfigMap, { namespace: app.namespace });
    expect(left.map(({ metadata }) => metadata.name)).toEqual(["copy"]);
  });

  it("that is shared goes once its last parent stops wanting it", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: ({ spec }) => ({ children: spec.value === "one" ? [child(configMap("s"), { shared: true })] : [] }),
    });
    const shared = app.object("ConfigMap", "s");
    await app.start();
    for (const name of ["a", "b"]) await app.ready({}, name);
    await cluster.delete(app.ref("a"));
    await cluster.waitFor(
      shared,
      (object) => object.metadata.ownerReferences.length === 1 && marksOf(object).length === 2,
    );
    await cluster.patch(app.ref("b"), { spec: { value: "two" } });
    await app.waitFor("Ready", "True", "b");
    expect(await cluster.get(shared)).toBeUndefined();
  });

  it("of a kind that the function has stopped declaring loses its hold, and stays", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, twoStages);
    await app.create();
    await app.pass();
    Object.assign(app.fn, { owns: [], reconcile: () => ({ children: [] }), teardown: undefined });
    await app.pass();
    expect((await cluster.get(app.object("ConfigMap", "second"))).metadata.labels[HOLD_LABEL]).toBeUndefined();
  });
});

describe.concurrent("adoption", () => {
  it("takes over an earlier operator's child without a rollout, and can then remove its fields", async ({
    expect,
    ...test
  }) => {
    const web = (spec) => workload("Deployment", "web", { env: spec.env });
    const app = await setUpApp(cluster, test, {
      owns: [Deployment],
      reconcile: ({ spec }) => ({ children: [web(spec)] }),
    });
    const env = [
      { name: "A", value: "1" },
      { name: "B", value: "2" },
    ];
    const { apiVersion, kind, metadata } = await app.create({ env });
    const ownerReferences = [{ apiVersion, kind, name: "app", uid: metadata.uid, controller: true }];
    const before = await app.put({ ...web({ env }), metadata: { name: "web", ownerReferences } });
    await app.start();
    await app.waitFor("Ready");
    const adopted = await cluster.get(before);
    expect([adopted.metadata.uid, adopted.spec]).toEqual([before.metadata.uid, before.spec]);
    await cluster.patch(app.ref(), { spec: { env: env.slice(1) } });
    await app.waitFor("Ready");
    expect((await cluster.get(before)).spec.template.spec.containers[0].env).toEqual(env.slice(1));
  });

  it("hands a child from one parent to the next with no gap", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: ({ metadata: { name } }) => ({
        children: [child(configMap("c", { [name]: "x" }), { adopt: () => name === "new" })],
      }),
      teardown: () => [stage("all", children(ConfigMap))],
    });
    await app.start();
    await app.ready({}, "old");
    const before = await cluster.get(app.object("ConfigMap", "c"));
    const { metadata } = await app.ready({}, "new");
    await cluster.delete(app.ref("old"));
    await cluster.waitUntilGone(app.ref("old"));
    const after = await cluster.get(before);
    expect([after.metadata.uid, after.data, await owners(after)]).toEqual([
      before.metadata.uid,
      { new: "x" },
      [metadata.uid],
    ]);
    expect(marksOf(after)).toEqual([`unmoor.dev/app.${metadata.uid}`, `unmoor.dev/app.${metadata.uid}`]);
  });

  it.for(["Background", "Foreground"])(
    "a shared child goes with its last parent under %s deletion",
    async (mode, { expect, ...test }) => {
      const cleaned = [];
      const app = await setUpApp(cluster, test, {
        reconcile: () => ({ children: [child(configMap("shared"), { shared: true })] }),
        teardown: ({ metadata }) => [
          stage("all", children(ConfigMap)),
          stage("account", () => cleaned.push(metadata.name)),
        ],
      });
      const shared = app.object("ConfigMap", "shared");
      await app.start();
      const [a, b] = [await app.ready({}, "a"), await app.ready({}, "b")].map(({ metadata }) => metadata.uid);
      expect(await owners(shared)).toEqual([a, b]);
      expect(await app.writesDuring(() => Promise.all([app.pass("a"), app.pass("b")]))).toEqual([]);
      await cluster.delete(app.ref("a"), mode);
      await cluster.waitUntilGone(app.ref("a"));
      expect(await owners(shared)).toEqual([b]);
      await cluster.delete(app.ref("b"), mode);
      await cluster.waitUntilGone(app.ref("b"));
      expect([await cluster.get(shared), [...new Set(cleaned)]]).toEqual([undefined, ["a", "b"]]);
    },
  );

  it.for(["before", "after"])(
    "a restored parent adopts children restored %s it was seen",
    async (when, { expect, ...test }) => {
      const app = await setUpApp(cluster, test, twoStages);
      await app.start();
      const backup = [await app.ready(), ...(await cluster.client.list(ConfigMap, { namespace: app.namespace }))];
      await cluster.delete(app.ref());
      await cluster.waitUntilGone(app.ref());
      await app.stop();
      const restore = ({ metadata: { name, labels, annotations, finalizers }, status: _, ...body }) =>
        app.put({ ...body, metadata: { name, labels, annotations, finalizers } });
      const restored = await Promise.all(backup.slice(1).map(restore));
      if (when === "before") {
        await app.start();
        await cluster.waitFor(restored[1], ({ metadata }) => !metadata.labels[HOLD_LABEL]);
      }
      const { metadata } = await restore(backup[0]);
      if (when === "after") await app.start();
      await app.waitFor("Ready");
      for (const object of restored) {
        const live = await cluster.get(object);
        expect([live.metadata.uid, await owners(live)]).toEqual([object.metadata.uid, [metadata.uid]]);
        expect(marksOf(live).join()).not.toContain(backup[0].metadata.uid);
      }
      expect((await cluster.get(restored[1])).metadata.labels[HOLD_LABEL]).toBe("configmaps");
    },
  );
});

describe.concurrent("a parent that vanishes without teardown", () => {
  it.for([true, false])(
    "has its children released and reported, not deleted (running: %s)",
    async (running, { expect, ...test }) => {
      const stray = role(`stray-${running}`);
      const app = await setUpApp(cluster, test, {
        ...twoStages,
        owns: [ConfigMap, ClusterRole],
        reconcile: () => ({ children: [...twoStages.reconcile().children, stray] }),
      });
      await app.start();
      await app.ready();
      await cluster.addFinalizer(app.object("ConfigMap", "first"));
      await cluster.delete(app.ref());
      await app.waitFor("Deleting");
      if (!running) await app.stop();
      await cluster.removeFinalizer(app.ref(), "unmoor.dev/app");
      if (!running) await app.start();

      await cluster.waitUntilGone(app.object("ConfigMap", "second"));
      await until("the report", async () => {
        const events = await cluster.client.list({ group: "", kind: "Event" }, { namespace: "default" });
        return events.some(
          (event) => event.reason === "ParentVanished" && event.involvedObject.name === stray.metadata.name,
        );
      });
      const deletes = (await writes(cluster.plane, { namespace: app.namespace })).filter(
        ({ verb }) => verb === "delete",
      );
      expect(deletes.map(({ name }) => name)).toEqual(["first"]);
      const { uid } = (await cluster.get(stray)).metadata;
      await cluster.removeFinalizer(app.object("ConfigMap", "first"));
      await app.ready();
      expect((await cluster.get(stray)).metadata.uid).toBe(uid);
    },
  );

  it("cannot be faked by an event with a live parent's uid and another name", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, twoStages);
    const { uid } = (await app.create()).metadata;
    await app.pass();
    const forged = { id: "1", source: "/x", type: EventType.resourceChanged, data: { ...app.ref("other"), uid } };
    expect(await app.writesDuring(() => app.send(forged))).toEqual([]);
  });
});

describe.concurrent("the inventory", () => {
  it.for([
    ["erased", () => null],
    ["not JSON", () => "{"],
    ["edited", (text) => JSON.stringify({ ...JSON.parse(text), children: [] })],
  ])("is rebuilt when it is %s", async ([label, spoil], { expect, ...test }) => {
    const name = `rebuilt-${label.replace(" ", "-").toLowerCase()}`;
    const app = await setUpApp(cluster, test, {
      owns: [ClusterRole],
      reconcile: ({ spec }) => ({ children: [role(`${name}-${spec.value}`)] }),
    });
    const spoilIt = async () => {
      const text = (await cluster.get(app.ref())).metadata.annotations[INVENTORY];
      await cluster.patch(app.ref(), { metadata: { annotations: { [INVENTORY]: spoil(text) } } });
    };
    await app.create();
    await app.pass();
    await spoilIt();
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    await app.pass();
    expect(await cluster.get(role(`${name}-one`))).toBeUndefined();
    await spoilIt();
    await cluster.delete(app.ref());
    await app.pass();
    expect([await cluster.get(app.ref()), await cluster.get(role(`${name}-two`))]).toEqual([undefined, undefined]);
  });

  it("is no authority: a forged one deletes nothing foreign and hides nothing from the watcher", async ({
    expect,
    ...test
  }) => {
    const app = await setUpApp(cluster, test, twoStages);
    const parent = await app.create();
    await app.pass();
    const ownerReferences = [{ apiVersion: parent.apiVersion, kind: "App", name: "app", uid: parent.metadata.uid }];
    const victims = [
      await app.put(configMap("victim")),
      await app.put({ ...secret("undeclared", "x"), metadata: { name: "undeclared", ownerReferences } }),
    ];
    const inventory = inventoryOf(await cluster.get(parent), "app");
    const forge = (children) =>
      cluster.patch(parent, { metadata: { annotations: { [INVENTORY]: seal(parent, { ...inventory, children }) } } });
    const entries = victims.map(({ kind, metadata }) => app.object(kind, metadata.name));
    await forge(entries);
    await app.pass();
    expect(await Promise.all(victims.map((victim) => cluster.get(victim)))).toEqual(victims);

    await forge(entries.slice(0, 1));
    await cluster.delete(parent);
    await app.start();
    await cluster.waitUntilGone(parent);
    const deletes = (await writes(cluster.plane, { namespace: app.namespace })).filter(({ verb }) => verb === "delete");
    expect(deletes.map(({ name }) => name)).toEqual(["first", "second"]);
  });

  it("of a parent without a finalizer does not leave a foreground deletion waiting on a hold", async ({
    expect,
    ...test
  }) => {
    const app = await setUpApp(cluster, test, twoStages);
    await app.create();
    await app.pass();
    // What `kubectl replace` does.
    await cluster.patch(app.ref(), { metadata: { annotations: null, finalizers: null } });
    await cluster.delete(app.ref(), "Foreground");
    await app.start();
    await cluster.waitUntilGone(app.ref());
    expect(await cluster.get(app.object("ConfigMap", "second"))).toBeUndefined();
  });
});

describe("a cluster-scoped parent", () => {
  it("lets go of a held child whose namespace is deleted", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      resource: globalResource,
      reconcile: () => ({ children: [{ ...configMap(""), metadata: { name: "held", namespace: app.namespace } }] }),
      teardown: () => [stage("account", () => {}), stage("rest", children(ConfigMap))],
    });
    const parent = await cluster.create({ apiVersion: "test.unmoor.dev/v1", kind: "Global", metadata: { name: "g" } });
    await app.start();
    const held = await cluster.waitFor(app.object("ConfigMap", "held"));
    expect([held.metadata.labels[HOLD_LABEL], await owners(held)]).toEqual(["configmaps", [parent.metadata.uid]]);
    const namespace = { apiVersion: "v1", kind: "Namespace", name: app.namespace };
    await cluster.delete(namespace);
    await cluster.waitUntilGone(namespace);
    await cluster.delete(parent);
    await cluster.waitUntilGone(parent);
  });
});
