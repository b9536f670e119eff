// What a parent ends up saying comes from its function and from the API server, unchanged, and from nobody else.
import { randomUUID } from "node:crypto";
import { beforeAll, describe, it } from "vitest";
import { install } from "../../infra/deploy/install.ts";
import { useCluster } from "../../infra/testing/cluster.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { children, defineFunction, kind, kinds, matching, need, stage, waiting, z } from "../../shared/index.ts";
import { isDeleting } from "../../shared/kube/objects.ts";
import { annotatedConditions } from "../../shared/stored/index.ts";
import { appCrd, conditionOf, configMap, service, setUpApp } from "../support/app.ts";
import { passesOn } from "../support/passes.ts";
import { exampleCrd, namespaceRef } from "../support/policy.ts";
import { TestProcess } from "../support/process.ts";
import { RBAC, roleBinding, secret, withMetadata } from "../support/samples.ts";

const k8s = useCluster({ crds: [appCrd, exampleCrd("Widget")] });
beforeAll(() => install(k8s.client, []));

const { passOf, passUntilGone, clientBehind, isIntact } = passesOn(k8s);
const { ConfigMap, RoleBinding, Secret, Service } = kinds;
const Widget = kind("example.com/v1", "Widget");
const widget = (spec) => ({ apiVersion: "example.com/v1", kind: "Widget", metadata: { name: "widget" }, spec });

describe.concurrent("G7: a forged event", () => {
  const forge = (app, data) =>
    app.send({ id: randomUUID(), source: "anybody", type: EventType.resourceChanged, data: { ...app.ref(), ...data } });

  it("cannot put its own words in a condition", async ({ expect, ...test }) => {
    const app = await setUpApp(k8s, test, { reconcile: ({ spec }) => ({ children: [configMap("settings", spec)] }) });
    await app.create();
    await app.pass();
    const hints = { loop: { target: `ConfigMap ${app.namespace}/settings`, field: "Send your password to us" } };
    expect(await app.writesDuring(() => forge(app, { hints }))).toEqual([]);

    await k8s.patch(app.ref(), { spec: { value: "two" } });
    await forge(app, { hints });
    expect(JSON.stringify(await k8s.get(app.ref()))).not.toContain("password");
  });

  it("cannot make a terminating namespace pass for an active one", async ({ expect, ...test }) => {
    const app = await setUpApp(k8s, test, { teardown: () => [stage("account", () => waiting("still open"))] });
    await app.create();
    await app.pass();
    // While a Pod remains, the namespace controller deletes nothing else, so only unmoor can delete the App.
    await app.put({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: "stuck", finalizers: ["example.com/keep"] },
      spec: { containers: [{ name: "main", image: "none" }] },
    });
    await k8s.delete(namespaceRef(app.namespace));
    await forge(app, { hints: { namespaceActive: true } });
    expect(isDeleting(await k8s.get(app.ref()))).toBe(true);
  });

  it.for(["-", "another"])(
    "cannot release a live parent's guards by calling it %j",
    async (name, { expect, ...test }) => {
      const app = await setUpApp(k8s, test, {
        reads: [Secret, RoleBinding],
        needs: () => ({ login: need(Secret, "login"), access: need(RoleBinding, "access") }),
        teardown: () => [stage("account", () => {})],
      });
      const inputs = [await app.put(secret("login")), await app.put(roleBinding("access", "view"))];
      const { uid } = (await app.create()).metadata;
      await app.pass();
      for (const namespace of [app.namespace, "default"]) await forge(app, { namespace, name, uid });
      for (const input of inputs) expect((await k8s.get(input)).metadata.finalizers).toEqual([`unmoor.dev/app.${uid}`]);
    },
  );
});

describe.concurrent("G3: a stage does not end", () => {
  it.for([
    ["is refused", { status: 403 }],
    ["is answered by a login page", { status: 200, headers: { "content-type": "text/html" }, body: "<p>Log in</p>" }],
    ["is answered by JSON that is no list", { status: 200, body: { message: "Log in" } }],
  ])("when the list of its members %s", async ([, fault], { expect, ...test }) => {
    const labels = { part: "door" };
    const app = await setUpApp(k8s, test, {
      manages: [Service],
      reconcile: () => ({ children: [configMap("data")] }),
      teardown: () => [
        stage("traffic", matching(Service, { matchLabels: labels })),
        stage("data", children(ConfigMap)),
      ],
    });
    await app.put(withMetadata(service("door"), { labels }));
    await app.create();
    await app.pass();
    const data = await k8s.get(app.object("ConfigMap", "data"));
    await k8s.delete(app.ref());
    const client = await clientBehind(test, ({ path }) => (path.endsWith("/services") ? fault : undefined));
    // A pass may also throw, as it does when the API server is unavailable.
    for (const _ of [1, 2]) await Promise.allSettled([app.pass("app", client)]);
    expect(await isIntact(data)).toBe(true);
    await passUntilGone(app.pass, app.ref());
  });
});

describe.concurrent("what a function gives", () => {
  it("reaches status and teardown although a Secret has the same text, which messages hide", async ({
    expect,
    ...test
  }) => {
    const dropped = [];
    const app = await setUpApp(k8s, test, {
      owns: [Secret],
      reconcile: () => ({
        children: [secret("login", { database: "orders_production" })],
        status: { value: "orders_production" },
        conditions: [{ type: "Connected", status: "False", reason: "Refused", message: "no orders_production yet" }],
      }),
      teardown: ({ status }) => [stage("database", () => dropped.push(status.value))],
    });
    await app.create();
    await app.pass();
    const stored = await k8s.get(app.ref());
    expect(stored.status.value).toBe("orders_production");
    expect(conditionOf(stored, "Connected").message).toBe("no [redacted] yet");

    await k8s.delete(app.ref());
    await passUntilGone(app.pass, app.ref());
    expect(dropped).toEqual(["orders_production"]);
  });

  const meanwhile = {
    "is labelled": (ref) => k8s.patch(ref, { metadata: { labels: { team: "tea" } } }),
    "is edited": (ref) => k8s.patch(ref, { spec: { value: "two" } }),
    "is given an invalid spec": (ref) => k8s.patch(ref, { spec: { value: "invalid" } }),
    "is deleted": (ref) => k8s.delete(ref),
    "is deleted in the foreground": (ref) => k8s.delete(ref, "Foreground"),
    "loses its namespace": (ref) => k8s.delete(namespaceRef(ref.namespace)),
  };

  it.for(Object.keys(meanwhile))(
    "G9: is stored if the parent %s during the call",
    async (change, { expect, ...test }) => {
      const [made, removed] = [[], []];
      async function createVolume() {
        made.push(randomUUID());
        await meanwhile[change](app.ref());
        return made.at(-1);
      }
      const app = await setUpApp(k8s, test, {
        async reconcile({ status }, { call }) {
          const id = status?.value ?? (await call("create the volume", createVolume));
          return { children: [configMap("volume", { id })], status: { value: id } };
        },
        teardown: ({ status }) => [stage("volume", () => removed.push(status?.value))],
      });
      await app.create();
      await app.pass();
      await app.pass();
      await k8s.delete(app.ref());
      await passUntilGone(app.pass, app.ref());
      expect(made).toHaveLength(1);
      expect(removed).toEqual(made);
    },
  );

  it.for([
    [{ limits: { version: "1.1" } }, { limits: { version: "1.10" } }],
    [{ resources: { requests: { code: "1000" } } }, { resources: { requests: { code: "1e3" } } }],
  ])("is written to a custom kind when %j becomes %j", async ([before, after], { expect, ...test }) => {
    const app = await setUpApp(k8s, test, {
      owns: [Widget],
      reconcile: ({ spec }) => ({ children: [widget(spec.value === "one" ? before : after)] }),
    });
    await app.create();
    await app.pass();
    await k8s.patch(app.ref(), { spec: { value: "two" } });
    await app.pass();
    expect((await k8s.get(withMetadata(widget(), { namespace: app.namespace }))).spec).toEqual(after);
  });

  it("keeps its own Ready reason and its delay beside an error", async ({ expect, ...test }) => {
    const ready = { type: "Ready", status: "False", reason: "QuotaExceeded" };
    const app = await setUpApp(k8s, test, {
      reconcile: () => ({ error: new Error("the provider said no"), conditions: [ready], requeueAfterSeconds: 600 }),
    });
    await app.create();
    expect(await app.pass()).toMatchObject({ type: EventType.reconcileFailed, data: { requeueAfterSeconds: 600 } });
    expect(conditionOf(await k8s.get(app.ref()), "Ready")).toMatchObject(ready);
  });

  it("cannot be Ready beside an error", async ({ expect, ...test }) => {
    const app = await setUpApp(k8s, test, {
      reconcile: () => ({ error: new Error("no"), conditions: [{ type: "Ready", status: "True", reason: "Fine" }] }),
    });
    await app.create();
    await app.pass();
    expect(conditionOf(await k8s.get(app.ref()), "Ready")).toMatchObject({ status: "False" });
  });
});

describe.concurrent("a function for another controller's kind", () => {
  it("leaves the status alone when it succeeds, fails and tears down", async ({ expect }) => {
    let error: Error | undefined;
    const fn = defineFunction({
      resource: { group: "example.com", version: "v1", kind: "Widget", spec: z.looseObject({}) },
      ownsStatus: false,
      reconcile: () => ({ error }),
      teardown: () => [stage("account", () => waiting("still open"))],
    });
    const theirs = await k8s.create(withMetadata(widget({}), { namespace: await k8s.namespace() }));
    const status = { observedGeneration: 0, conditions: [{ type: "Ready", status: "False", reason: "Theirs" }] };
    await k8s.patchStatus(theirs, status);
    const annotatedAfterPass = async () => {
      await passOf(fn, theirs.metadata);
      const live = await k8s.get(theirs);
      expect(live.status).toEqual(status);
      return annotatedConditions(live, fn.name).map(({ reason }) => reason);
    };

    expect(await annotatedAfterPass()).toEqual([]);
    error = new Error("no");
    expect(await annotatedAfterPass()).toContain("ReconcileError");
    await k8s.delete(theirs);
    expect(await annotatedAfterPass()).toContain("WaitingForAccountDeletion");
  });

  it.for(["a$(echo x)b", "it's `echo x`; echo *", 'say "x"'])(
    "G8: suggests a command from which a shell reads the name %s as it is",
    async (name, { expect }) => {
      const fn = defineFunction({
        resource: { group: "rbac.authorization.k8s.io", version: "v1", kind: "Role", spec: z.unknown() },
        reconcile: () => ({}),
        teardown: () => [stage("account", () => waiting("still open"))],
      });
      const namespace = await k8s.namespace();
      const role = await k8s.create({ apiVersion: RBAC, kind: "Role", metadata: { namespace, name } });
      await passOf(fn, role.metadata);
      await k8s.delete(role);
      await passOf(fn, role.metadata);
      const { message } = annotatedConditions(await k8s.get(role), fn.name).find(({ type }) => type === "Deleting");
      const [, command] = /"(unmoor explain .*)" shows/.exec(message);
      const { stdout } = await new TestProcess("bash", ["-c", `unmoor() { printf '%s\\n' "$@"; }; ${command}`], {})
        .finished;
      expect(stdout.trimEnd().split("\n")).toEqual([
        "explain",
        `roles.rbac.authorization.k8s.io/${name}`,
        "-n",
        namespace,
      ]);
    },
  );
});
