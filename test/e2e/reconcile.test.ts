import { randomUUID } from "node:crypto";
import { describe, it } from "vitest";
import { describeRequest, requests } from "../../infra/testing/audit.ts";
import { useCluster } from "../../infra/testing/cluster.ts";
import { until } from "../../infra/testing/wait.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { child, children, defineFunction, edit, kinds, stage } from "../../shared/index.ts";
import { connect } from "../../shared/kube/client.ts";
import { annotatedConditions } from "../../shared/stored/index.ts";
import { appCrd, appResource, conditionOf, configMap, marksOf, service, setUpApp, workload } from "../support/app.ts";
import { startProxy } from "../support/proxy.ts";

/** Another project's CRD, whose status cannot be written without one of the function's fields. */
const strictResource = { ...appResource, kind: "Strict" };
const strictCrd = generateCrd(defineFunction({ resource: strictResource, reconcile: () => ({}) }));
strictCrd.spec.versions[0].schema.openAPIV3Schema.properties.status.required = ["value"];

const cluster = useCluster({ crds: [appCrd, strictCrd], node: true });
const { ConfigMap, Deployment, Secret, Service } = kinds;

const repeat = (times, action) => async () => {
  for (let round = 0; round < times; round++) await action();
};

describe.concurrent("quiet at rest", () => {
  it("server defaults cause no write, and a manual change is put right", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      owns: [Deployment, Service, Secret],
      reconcile: () => ({
        children: [
          workload("Deployment", "web", { ports: [{ containerPort: 80 }], stdin: false, args: [], resources: {} }),
          service("web"),
          { apiVersion: "v1", kind: "Secret", metadata: { name: "web" }, stringData: { password: "hunter2" } },
        ],
        status: (live) => ({ value: String(live(Deployment, "web")?.status?.readyReplicas) }),
      }),
    });
    await app.start();
    await app.create();
    await cluster.waitFor(app.ref(), ({ status }) => status?.value === "1");
    await app.idle();

    const restart = async () => {
      await app.stop();
      await app.start();
      await app.idle();
      await repeat(5, app.pass)();
    };
    expect(await app.writesDuring(restart)).toEqual([]);

    await cluster.patch(app.object("Service", "web"), { spec: { selector: { app: "other" } } });
    await cluster.patch(app.object("Secret", "web"), { data: { password: null } });
    await cluster.waitFor(app.object("Service", "web"), ({ spec }) => spec.selector.app === "web");
    await cluster.waitFor(app.object("Secret", "web"), ({ data }) => data?.password === btoa("hunter2"));
    expect(JSON.stringify(app.events)).not.toMatch(new RegExp(`hunter2|${btoa("hunter2")}`));
  });

  it("a quantity in another spelling causes no write, and a real change one", async ({ expect, ...test }) => {
    let requests = { cpu: "1000m", memory: "1024Mi" };
    const app = await setUpApp(cluster, test, {
      owns: [Deployment],
      reconcile: () => ({ children: [workload("Deployment", "web", { resources: { requests } })] }),
    });
    await app.create();
    await app.pass();
    await cluster.waitFor(app.object("Deployment", "web"), ({ status }) => status?.availableReplicas === 1);
    expect(await app.writesDuring(repeat(10, app.pass))).toEqual([]);
    requests = { cpu: "1", memory: "1Gi" };
    expect(await app.writesDuring(app.pass)).toEqual([]);
    requests = { cpu: "1500m", memory: "1Gi" };
    expect(await app.writesDuring(repeat(3, app.pass))).toEqual(["patch deployments/web 200"]);
  });

  it("children that the server fills in and rewrites cause no write", async ({ expect, ...test }) => {
    const of = (apiVersion, kind, body) => ({ apiVersion, kind, metadata: { name: "x" }, ...body });
    const rbac = "rbac.authorization.k8s.io/v1";
    const storage = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1024Mi" } } };
    const set = workload("StatefulSet", "x", {
      ports: [{ containerPort: 53 }, { containerPort: 53, protocol: "UDP" }],
      env: [{ name: "CPU", valueFrom: { resourceFieldRef: { resource: "limits.cpu", divisor: "1000m" } } }],
      resources: { limits: { cpu: 0.5 } },
    });
    const pod = {
      spec: { restartPolicy: "Never", containers: [{ name: "m", image: "x" }], volumes: [{ name: "e", emptyDir: {} }] },
    };
    const all = [
      { ...set, spec: { ...set.spec, volumeClaimTemplates: [{ metadata: { name: "d" }, spec: storage }] } },
      of("v1", "Pod", pod),
      of("batch/v1", "Job", { spec: { template: pod } }),
      of("v1", "ConfigMap", { data: {} }),
      of("v1", "PersistentVolumeClaim", { spec: storage }),
      of("v1", "Service", { spec: { type: "NodePort", clusterIP: "", ports: [{ port: 53, nodePort: 0 }] } }),
      of("policy/v1", "PodDisruptionBudget", { spec: { maxUnavailable: 1, selector: { matchExpressions: [] } } }),
      of(rbac, "Role", { rules: [] }),
      of(rbac, "RoleBinding", {
        roleRef: { apiGroup: "", kind: "Role", name: "x" },
        subjects: [{ kind: "User", name: "u" }],
      }),
    ];
    const app = await setUpApp(cluster, test, { owns: Object.values(kinds), reconcile: () => ({ children: all }) });
    await app.create();
    expect((await app.pass()).type).toBe(EventType.reconcileCompleted);
    await cluster.waitFor(app.object("StatefulSet", "x"), ({ status }) => status.readyReplicas);
    expect(await app.writesDuring(app.pass)).toEqual([]);
  });

  it("a rollout that steps by its own status is not taken for a loop", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile({ status }) {
        const value = String(Number(status?.value ?? 0) + 1);
        return { children: [configMap("c", { value })], status: { value } };
      },
    });
    await app.create();
    await repeat(6, app.pass)();
    expect((await cluster.get(app.object("ConfigMap", "c"))).data).toEqual({ value: "6" });
  });

  it("an instant in another spelling causes no status write", async ({ expect, ...test }) => {
    let at = "2030-01-01T12:00:00Z";
    const app = await setUpApp(cluster, test, { reconcile: () => ({ status: { at } }) });
    await app.create();
    await app.pass();
    at = "2030-01-01T13:00:00.000+01:00";
    expect(await app.writesDuring(app.pass)).toEqual([]);
    at = "2030-01-01T12:00:01Z";
    expect(await app.writesDuring(app.pass)).toEqual(["patch apps/app/status 200"]);
  });

  it("a status field that the installed CRD lacks is not written over and over", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, { reconcile: () => ({ status: { value: "a", unknown: 1 } }) });
    await app.create();
    await app.pass();
    expect(await app.writesDuring(app.pass)).toEqual([]);
  });

  it.for(["reconcile", "cleanup"])(
    "a %s that fails with a new id each time is retried ever more slowly",
    async (where, { expect, ...test }) => {
      const calls = [];
      const fail = () => {
        calls.push(performance.now());
        throw new Error(`the provider refused request ${randomUUID()}`);
      };
      const app = await setUpApp(cluster, test, {
        reconcile: where === "reconcile" ? fail : () => ({}),
        teardown: () => [stage("account", fail)],
      });
      await app.create();
      if (where === "cleanup") await app.pass();
      if (where === "cleanup") await cluster.delete(app.ref());
      const written = await app.writesDuring(async () => {
        await app.start();
        await until("six calls", () => calls.length >= 6);
      });

      // A timer never fires early, so load cannot make these fail.
      expect(calls[4] - calls[3]).toBeGreaterThan(900);
      expect(calls[5] - calls[4]).toBeGreaterThan(1800);
      expect(written.filter((write) => write.includes("/status"))).toHaveLength(1);
      const object = await cluster.get(app.ref());
      expect(conditionOf(object, "Ready")).toMatchObject({
        status: "False",
        message: expect.stringContaining("the provider refused request"),
      });
      expect(object.metadata.finalizers).toEqual(["unmoor.dev/app"]);
      const events = await cluster.client.list({ group: "", kind: "Event" }, { namespace: app.namespace });
      expect(events).toMatchObject([{ type: "Warning", reason: "ReconcileError", involvedObject: { name: "app" } }]);
    },
  );

  it("a list in a new order each time stops being written, and status names it", async ({ expect, ...test }) => {
    const env = ["A", "B", "C", "D", "E", "F", "G"].map((name) => ({ name, value: name }));
    let stable = false;
    const app = await setUpApp(cluster, test, {
      owns: [Deployment],
      reconcile() {
        if (!stable) env.push(env.shift());
        return { children: [workload("Deployment", "web", { env })] };
      },
    });
    await app.start();
    await app.create();
    // The rollout drives most of the loop. These passes stand for the resyncs that would finish it.
    const stalled = await until("the brake", async () => {
      await app.pass();
      return conditionOf(await cluster.get(app.ref()), "Stalled");
    });
    expect(stalled).toMatchObject({
      reason: "UnstableChild",
      message: expect.stringContaining("spec.template.spec.containers[0].env"),
    });
    await app.stop();
    expect(await app.writesDuring(repeat(20, app.pass))).toEqual([]);
    const sets = await cluster.client.list({ group: "apps", kind: "ReplicaSet" }, { namespace: app.namespace });
    expect(sets.length).toBeLessThanOrEqual(4);

    stable = true;
    await app.start();
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    expect(conditionOf(await app.waitFor("Ready"), "Stalled")).toBeUndefined();
    expect((await cluster.get(app.object("Deployment", "web"))).spec.template.spec.containers[0].env).toEqual(env);
  });

  it("replicas that an autoscaler set survive a change of image", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      owns: [Deployment],
      reconcile: ({ spec }) => ({ children: [workload("Deployment", "web", { image: `example:${spec.value}` })] }),
    });
    await app.start();
    await app.ready();
    const web = app.object("Deployment", "web");
    const scale = await cluster.client.patch(
      web,
      { spec: { replicas: 4 } },
      { subresource: "scale", fieldManager: "hpa" },
    );
    expect(scale.spec.replicas).toBe(4);
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    const after = await cluster.waitFor(web, ({ spec }) => spec.template.spec.containers[0].image === "example:two");
    // The create, the scale and the image: there was no fourth generation in which replicas could have dipped.
    expect([after.spec.replicas, after.metadata.generation]).toEqual([4, 3]);
  });

  it("a whole life with three children and two stages takes nine writes", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: () => ({ children: ["a", "b", "control"].map((name) => configMap(name)) }),
      teardown: () => [stage("workers", children(ConfigMap, ["a", "b"])), stage("control", children(ConfigMap))],
    });
    await app.start();
    await app.ready();
    await cluster.delete(app.ref());
    await cluster.waitUntilGone(app.ref());
    await app.idle();
    const all = (await requests(cluster.plane, { namespace: app.namespace, user: "unmoor" })).map(describeRequest);
    expect(all.filter((request) => !request.startsWith("get"))).toHaveLength(9);
    expect(all.filter((request) => request.startsWith("get")).length).toBeLessThanOrEqual(12);
    expect(app.events.map(({ type }) => type)).toEqual([
      EventType.resourceChanged,
      EventType.reconcileCompleted,
      EventType.resourceChanged,
      EventType.stageCompleted,
      EventType.stageCompleted,
      EventType.teardownCompleted,
    ]);
  });
});

describe.concurrent("children", () => {
  it("are pruned, or kept on request, and lose the fields that are no longer wanted", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: ({ spec }) => ({
        children: [configMap("same", { [spec.value]: "x" }), configMap(`old-${spec.value}`), configMap(spec.value)],
        keep: ({ metadata }) => metadata.name.startsWith("old-"),
      }),
    });
    await app.start();
    expect((await app.ready()).metadata.finalizers).toBeUndefined();
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    expect((await app.waitFor("Ready")).status.observedGeneration).toBe(2);
    const all = await cluster.client.list(ConfigMap, { namespace: app.namespace });
    const ours = all.filter(({ metadata }) => metadata.ownerReferences);
    expect(ours.map(({ metadata }) => metadata.name)).toEqual(["old-one", "old-two", "same", "two"]);
    expect(ours[2].data).toEqual({ two: "x" });
  });

  it("of an earlier operator go once the new ones are in place, if the parent owns them", async ({
    expect,
    ...test
  }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: async ({ spec }, { list }) => ({
        children: [configMap("new", { [spec.value]: "x" })],
        inherited: await list(kinds.ConfigMap, { matchLabels: { by: "earlier" } }, { metadataOnly: true }),
      }),
    });
    const { apiVersion, kind, metadata } = await app.create({ value: "no valid key" });
    const owner = { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true };
    const put = (name, ownerReferences) =>
      app.put({ ...configMap(name), metadata: { name, labels: { by: "earlier" }, ownerReferences } });
    const [owned, foreign] = [await put("owned", [owner]), await put("foreign", [])];
    expect((await app.pass()).data.reason).toBe("ChildRefused");
    expect(await cluster.get(owned)).toEqual(owned);
    await cluster.patch(app.ref(), { spec: { value: "valid" } });
    await app.pass();
    expect(await cluster.get(owned)).toBeUndefined();
    expect(await cluster.get(foreign)).toEqual(foreign);
  });

  it("get back an empty value that somebody filled", async ({ expect, ...test }) => {
    const spec = { podSelector: {}, policyTypes: ["Ingress"], ingress: [] };
    const denyAll = { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata: { name: "n" }, spec };
    const app = await setUpApp(cluster, test, {
      owns: [kinds.NetworkPolicy],
      reconcile: () => ({ children: [denyAll] }),
    });
    await app.create();
    await app.pass();
    await cluster.patch(app.object("NetworkPolicy", "n"), { spec: { ingress: [{}] } });
    expect(await app.writesDuring(repeat(2, app.pass))).toEqual(["patch networkpolicies/n 200"]);
    expect((await cluster.get(app.object("NetworkPolicy", "n"))).spec.ingress).toBeUndefined();
  });

  it("inherit neither our keys nor a GitOps tool's from their parent", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: ({ metadata: { labels, annotations } }) => ({
        children: [{ ...configMap("copy", { ...Object.keys(annotations ?? {}) }), metadata: { name: "copy", labels } }],
      }),
    });
    await app.create({}, "app", {
      labels: { team: "a", "kustomize.toolkit.fluxcd.io/name": "shop" },
      annotations: { note: "x", "argocd.argoproj.io/tracking-id": "shop" },
    });
    await repeat(2, app.pass)();
    const copy = await cluster.get(app.object("ConfigMap", "copy"));
    expect(copy.data).toEqual({ 0: "note" });
    expect(Object.keys(copy.metadata.labels).filter((key) => !marksOf(copy).includes(key))).toEqual(["team"]);
  });

  it("keep a person's edit under repair: false, until the manifest changes", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: ({ spec }) => ({ children: [child(configMap("c", { value: spec.value }), { repair: false })] }),
    });
    await app.create();
    await app.pass();
    await cluster.patch(app.object("ConfigMap", "c"), { data: { value: "edited" } });
    expect(await app.writesDuring(app.pass)).toEqual([]);
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    await app.pass();
    expect((await cluster.get(app.object("ConfigMap", "c"))).data).toEqual({ value: "two" });
  });

  it.for([
    [{ children: [service("web")] }, 'Service is not among the kinds that function app declares in "owns"'],
    [{ children: [configMap("a"), configMap("a")] }, "is listed twice"],
    [{ children: [{ kind: "ConfigMap" }] }, "children[0] needs an apiVersion"],
    [{ children: [configMap("Not_Valid")] }, "was refused"],
    [{ children: [{ ...configMap("a"), dta: {} }] }, "was refused"],
    [{ childs: [] }, '"childs", which is not part of an outcome'],
    [[configMap("a")], "must return an object"],
  ])("that a function gets wrong are reported on the parent: %#", async ([outcome, message], { expect, ...test }) => {
    const app = await setUpApp(cluster, test, { reconcile: () => outcome });
    await app.create();
    expect((await app.pass()).type).toBe(EventType.reconcileFailed);
    expect(conditionOf(await cluster.get(app.ref()), "Ready").message).toContain(message);
  });
});

describe.concurrent("a pass", () => {
  it("reports an invalid spec, leaves its children alone and still lets it be deleted", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: ({ metadata, spec }) => ({ children: [configMap(metadata.name, { value: spec.value })] }),
      teardown: () => [stage("all", children(ConfigMap))],
    });
    await app.start();
    await app.ready();
    const before = await cluster.get(app.object("ConfigMap", "app"));
    await cluster.patch(app.ref(), { spec: { value: "invalid" } });
    const reported = await app.waitFor("Ready", "False");
    expect(conditionOf(reported, "Ready")).toMatchObject({
      reason: "InvalidSpec",
      message: "spec.value: must not be invalid",
    });
    expect(reported.status.observedGeneration).toBe(1);
    await app.ready({}, "neighbour");
    expect(await cluster.get(app.object("ConfigMap", "app"))).toEqual(before);
    await cluster.delete(app.ref());
    await cluster.waitUntilGone(app.ref());
    expect(await cluster.get(app.object("ConfigMap", "app"))).toBeUndefined();
  });

  it("keeps other writers' conditions", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, { reconcile: ({ spec }) => ({ status: { value: spec.value } }) });
    await app.create();
    const theirs = {
      type: "Theirs",
      status: "True",
      reason: "Yes",
      message: "",
      lastTransitionTime: "2020-01-01T00:00:00Z",
    };
    await cluster.patchStatus(app.ref(), { conditions: [theirs], at: "stale" });
    await app.pass();
    const { status } = await cluster.get(app.ref());
    expect(status).toEqual({
      value: "one",
      observedGeneration: 1,
      conditions: [theirs, expect.objectContaining({ type: "Ready" })],
    });
  });

  it("edits a managed object once, and no undeclared one", async ({ expect, ...test }) => {
    const behaviour = {
      async reconcile(_app, { read }) {
        return { actions: [edit(await read(Service, "theirs"), { metadata: { labels: { seen: "yes" } } })] };
      },
    };
    for (const [declared, expected] of [
      [{ manages: [Service] }, ["patch services/theirs 200"]],
      [{ reads: [Service] }, []],
    ]) {
      const app = await setUpApp(cluster, test, { ...behaviour, ...declared });
      await app.put(service("theirs"));
      await app.create();
      const written = await app.writesDuring(repeat(2, app.pass));
      expect(written.filter((write) => write.includes("services"))).toEqual(expected);
    }
  });

  it("replayed events neither roll an edit back nor bring anything back", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: ({ spec }) => ({ children: [configMap("a", { value: spec.value }), configMap("b")] }),
      teardown: () => [stage("a", children(ConfigMap, ["a"])), stage("b", children(ConfigMap))],
    });
    const replay = async () => {
      const triggers = app.events.filter((event) => "hints" in event.data).reverse();
      for (const trigger of triggers) await Promise.all([app.send(trigger), app.send(trigger)]);
    };
    await app.start();
    const { metadata } = await app.ready();
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    await app.waitFor("Ready");
    // A follow-up for a live object starts no teardown.
    const forged = {
      id: "1",
      source: "/x",
      type: EventType.stageCompleted,
      data: { ...app.ref(), uid: metadata.uid, hints: {} },
    };
    app.events.push(forged);
    expect(await app.writesDuring(replay)).toEqual([]);
    expect((await cluster.get(app.object("ConfigMap", "a"))).data).toEqual({ value: "two" });

    await cluster.delete(app.ref());
    await cluster.waitUntilGone(app.ref());
    expect(await app.writesDuring(replay)).toEqual([]);
    expect(await cluster.get(app.object("ConfigMap", "a"))).toBeUndefined();
  });

  it("that is slow does not roll back what a newer one wrote", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: ({ spec }) => ({ children: [configMap("c", { value: spec.value })] }),
    });
    await app.create();
    await app.pass();
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    const proxy = await startProxy(
      cluster.plane,
      async ({ path }) => {
        if (!path.endsWith("/configmaps/c")) return;
        proxy.hook = undefined;
        await cluster.patch(app.ref(), { spec: { value: "three" } });
        await app.pass();
      },
      app.account.identity,
    );
    test.onTestFinished(() => proxy.close());
    await app.pass("app", await connect({ kubeconfig: proxy.kubeconfig }));
    expect(proxy.requests.filter(({ method }) => method !== "GET")).toEqual([]);
    expect((await cluster.get(app.object("ConfigMap", "c"))).data).toEqual({ value: "three" });
  });
});

describe.concurrent("what became of the children", () => {
  it("a function is told which child failed, why, and with which HTTP status", async ({ expect, ...test }) => {
    let told = [];
    const app = await setUpApp(cluster, test, {
      owns: [ConfigMap],
      reconcile: () => ({
        children: [
          configMap("fine"),
          configMap("invalid", { "no key": "" }),
          { ...configMap("misspelt"), datta: {} },
          configMap("taken"),
        ],
        status(_live, failures) {
          told = failures;
          return {};
        },
      }),
    });
    await app.put(configMap("taken"));
    await app.create();
    await app.pass();
    expect(told).toMatchObject([
      { kind: "ConfigMap", namespace: app.namespace, name: "invalid", reason: "ChildRefused", code: 422 },
      { name: "misspelt", reason: "ChildRefused", message: expect.stringContaining("datta") },
      { name: "taken", reason: "ChildConflict" },
    ]);
  });

  it("a kept child causes no write, and says that it is not controlled", async ({ expect, ...test }) => {
    const app = await setUpApp(cluster, test, {
      reconcile: ({ spec }) => ({
        children: spec.value === "one" ? [child(configMap("kept"), { controller: false })] : [],
        keep: () => true,
      }),
      teardown: () => [stage("outside", () => {})],
    });
    await app.create();
    await app.pass();
    await cluster.patch(app.ref(), { spec: { value: "two" } });
    expect(await app.writesDuring(() => app.pass())).toEqual(["patch apps/app/status 200"]);
    const { metadata } = await cluster.get(app.object("ConfigMap", "kept"));
    expect(metadata.ownerReferences).toMatchObject([{ controller: false, blockOwnerDeletion: false }]);
  });
});

it("G8: a failure is reported in the annotation until there is a status that the CRD accepts", async ({
  expect,
  ...test
}) => {
  const app = await setUpApp(cluster, test, {
    resource: strictResource,
    reconcile: () => ({ status: { value: "a" } }),
  });
  const strict = await app.put({
    apiVersion: app.ref().apiVersion,
    kind: "Strict",
    metadata: { name: "app" },
    spec: { value: "invalid" },
  });
  expect((await app.writesDuring(app.pass)).filter((write) => write.includes("/status"))).toEqual([]);
  expect(annotatedConditions(await cluster.get(strict), "strict")).toContainEqual(
    expect.objectContaining({ type: "Stalled", reason: "InvalidSpec" }),
  );

  await cluster.patch(strict, { spec: { value: "valid" } });
  await app.pass();
  const mended = await cluster.get(strict);
  expect(conditionOf(mended, "Ready").status).toBe("True");
  expect(annotatedConditions(mended, "strict")).toEqual([]);
});
