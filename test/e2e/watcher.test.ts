import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { apiGroup, kind, kinds, named, stage } from "unmoor";
import { describe, test } from "vitest";
import { useCluster } from "../../infra/testing/cluster.ts";
import { until } from "../../infra/testing/wait.ts";
import { httpSink } from "../../infra/watcher/deliver/http-sink.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import { createFunctionApp } from "../../shared/host/routes/functions.ts";
import { configMap, noteFunction, watcherScene } from "../support/watcher-scene.ts";

const plain = ["echo", "silent", "gone", "expired", "paged", "cold", "broker", "fight", "left", "restart", "stop"];
const late = noteFunction("late");
const member = noteFunction("member");
const MEMBER = kind("member.example.dev/v1", "Note");
const STATUS = { subresource: "status" };
const afterRead = { hook: undefined };
const seenHealthy = [];
const functions = {
  shutdown: noteFunction("shutdown", {
    manages: [kinds.PodDisruptionBudget],
    teardown({ metadata }) {
      const where = ({ status }) => seenHealthy.push(status.currentHealthy) > 0;
      return [stage("budget", named(kinds.PodDisruptionBudget, "budget", metadata.name === "looks" ? { where } : {}))];
    },
  }),
  ...Object.fromEntries(plain.map((topic) => [topic, noteFunction(topic)])),
  gateway: noteFunction("gateway"),
  restored: noteFunction("restored"),
  refused: noteFunction("refused", { reads: [kinds.Secret] }),
  group: noteFunction("group", {
    reads: [apiGroup(MEMBER.group)],
    message: async (_note, { discover, list }) =>
      (await discover(MEMBER)) ? `${(await list(MEMBER)).length}` : "none",
  }),
  input: noteFunction("input", {
    async message({ metadata }, { read, list }) {
      const input = await read(kinds.ConfigMap, `${metadata.name}-input`);
      const chosen = await list(kinds.ConfigMap, { matchLabels: { for: metadata.name } });
      await afterRead.hook?.(metadata.name);
      return `${input?.data.message ?? "absent"} ${chosen.length}`;
    },
  }),
};

const cluster = useCluster({ crds: Object.values(functions).map(generateCrd) });
const sceneFor = (topic, context) => watcherScene(cluster, functions[topic], context);
/** A request for one object only asks for the server's version. */
const isList = ({ query }) => query.has("limit") && query.get("limit") !== "1";
const listsOf = (proxy, plural) => proxy.requests.filter((request) => isList(request) && request.path.endsWith(plural));
/** Namespaces, definitions, ConfigMaps and notes. */
const allWatching = (proxy) => until("four open watches", () => proxy.openStreams().length === 4);

/** Cuts the watcher's watches off, edits one note and deletes the other's child, and leaves it to `reconnect`. */
async function missChanges(scene, reconnect) {
  await scene.start();
  await Promise.all([scene.create("edited"), scene.create("robbed")]);
  await scene.drain();
  scene.proxy.hook = ({ isWatch }) => (isWatch ? "reset" : undefined);
  await until("no open watch", () => {
    scene.proxy.cutStreams();
    return scene.logged(/watch interrupted/).length >= 4;
  });
  await cluster.patch(scene.note("edited"), { spec: { message: "two" } });
  await cluster.delete(configMap(scene.namespace, "robbed-worker"));
  await reconnect();
  await Promise.all([scene.shows("edited", "two"), scene.shows("robbed")]);
}

describe.concurrent("with the API server up", () => {
  test("a create takes one invocation, and a teardown one for each stage", async (context) => {
    const scene = await sceneFor("echo", context);
    await scene.start();
    await scene.create("a");
    await scene.drain();
    context.expect(scene.triggers("a")).toEqual(["resource.changed"]);
    await cluster.delete(scene.note("a"));
    await cluster.waitUntilGone(scene.note("a"));
    await scene.drain();
    context.expect(scene.triggers("a").slice(1)).toEqual(["resource.changed", "teardown.stage.completed worker"]);
    const reads = scene.proxy.requests.filter(({ query, isWatch }) => isWatch || query.has("limit"));
    context.expect(reads.every(({ headers }) => headers.accept.includes("as=PartialObjectMetadata"))).toBe(true);
  });

  test("the status of a member that shuts down wakes only a teardown that looks at it", async (context) => {
    const scene = await sceneFor("shutdown", context);
    // Without the poll, only a watch event can bring another pass.
    const withoutPoll = (reply) => ({ ...reply, data: { ...reply.data, requeueAfterSeconds: undefined } });
    const watcher = await scene.start({ deliver: (trigger) => scene.handle(trigger).then(withoutPoll) });
    const metadata = { namespace: scene.namespace, name: "budget", finalizers: ["example.dev/slow"] };
    const budget = { apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata, spec: {} };
    await cluster.create(budget);
    for (const name of ["looks", "waits"]) {
      await scene.create(name);
      await cluster.delete(scene.note(name));
      await cluster.waitForCondition(scene.note(name), "Deleting");
    }
    const before = scene.triggers("waits").length;
    for (let currentHealthy = 10; currentHealthy > 0; currentHealthy--) {
      await cluster.plane.client.patch({ ...budget, ...metadata }, { status: { currentHealthy } }, STATUS);
      await until("a pass that sees it", () => seenHealthy.includes(currentHealthy) && watcher.isIdle());
    }
    // The watch events from before the first of those changes may come late.
    context.expect(scene.triggers("waits").length - before).toBeLessThan(5);
    await cluster.removeFinalizer(budget, "example.dev/slow");
    for (const name of ["looks", "waits"]) await cluster.waitUntilGone(scene.note(name));
  });

  test("after its watches go silent the watcher reconnects, and handles a create and a delete", async (context) => {
    const scene = await sceneFor("silent", context);
    await scene.start({ timing: { watchSeconds: 3, watchGraceMs: 1_000 } });
    await scene.create("old");
    await until("the notes' watch", () => scene.proxy.openStreams().some(({ path }) => path.endsWith("/notes")));
    scene.proxy.freezeStreams();
    await Promise.all([scene.create("new"), cluster.delete(scene.note("old"))]);
    await cluster.waitUntilGone(scene.note("old"));
    const report = await until("the report", () => scene.logs.find(({ error }) => /silent/.test(error)));
    context.expect(report).toMatchObject({ level: "warn", error: "the connection went silent" });
  });

  test("after a 410 status the watcher lists afresh, applies the edit and restores the child", async (context) => {
    const scene = await sceneFor("gone", context);
    await missChanges(scene, () => {
      const listed = new Set();
      scene.proxy.hook = (request) => {
        if (isList(request)) listed.add(request.path);
        return request.isWatch && !listed.has(request.path) ? { status: 410 } : undefined;
      };
    });
    context.expect(listsOf(scene.proxy, "/notes")).toHaveLength(2);
  });

  test("a server that is behind the watcher, as after a restore of etcd, is listed again", async (context) => {
    const scene = await sceneFor("restored", context);
    const ahead = [
      { status: 200, body: { apiVersion: "meta.k8s.io/v1", metadata: { resourceVersion: "999999999" }, items: [] } },
    ];
    scene.proxy.hook = ({ path }) => (path.endsWith("/notes") ? ahead.pop() : undefined);
    await scene.start();
    await allWatching(scene.proxy);
    await cluster.create(scene.note("a"));
    scene.proxy.cutStreams();
    await scene.shows("a");
    context.expect(scene.logged(/went backwards/)).toMatchObject([{ kind: "Note.restored.example.dev" }]);
  });

  test("a list that expires between pages starts over, and nothing is taken for deleted", async (context) => {
    const scene = await sceneFor("paged", context);
    const names = [..."abcdefg"];
    const first = await scene.start();
    await Promise.all(names.slice(3).map(scene.create));
    await first.stop();
    await Promise.all(names.slice(0, 3).map((name) => cluster.create(scene.note(name))));
    scene.events.length = 0;
    scene.proxy.requests.length = 0;
    const faults = [{ status: 410 }];
    scene.proxy.hook = ({ path, query }) =>
      (path.endsWith("/notes") && query.has("continue") && faults.pop()) || undefined;
    await scene.start({ timing: { pageSize: 3, leftoverGraceMs: 0 } });
    const asked = () =>
      scene.events
        .flatMap(({ data }) => (data.hints ? [data, ...(data.hints.sweep ?? [])] : []))
        .map(({ name }) => name);
    await until("an event that names each note", () => names.every((name) => asked().includes(name)));
    await Promise.all(names.map((name) => scene.shows(name)));
    const pages = listsOf(scene.proxy, "/notes").map(({ query }) => query.has("continue"));
    context.expect(pages).toEqual([false, true, false, true, true]);
    const settled = names.slice(3);
    context
      .expect(
        asked()
          .filter((name) => settled.includes(name))
          .sort(),
      )
      .toEqual(settled);
  });

  test("work outlasts a function that refuses, then answers 503, and a restart of the watcher", async (context) => {
    const scene = await sceneFor("cold", context);
    const host = getRequestListener(createFunctionApp([functions.cold], scene.runtime).fetch, {
      overrideGlobalObjects: false,
    });
    let serve = host;
    const server = createServer((request, response) => serve(request, response));
    const listen = (port) => new Promise((resolve) => server.listen(port, "127.0.0.1", resolve));
    const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
    context.onTestFinished(close);
    await listen(0);
    const { port } = server.address();
    const options = { deliver: httpSink(`http://127.0.0.1:${port}`), timing: { unreachableCapMs: 500 } };
    const first = await scene.start(options);
    await scene.create("old");
    await until("the watcher to be idle", first.isIdle);

    await close();
    await Promise.all([cluster.create(scene.note("new")), cluster.delete(scene.note("old"))]);
    await until("a refused delivery", () => scene.logged(/delivery failed/).length > 0);
    await first.stop();
    let turnedAway = 0;
    serve = (_request, response) => response.writeHead(503).end(`${++turnedAway}`);
    await until(
      "the port",
      () => new Promise((ok, fail) => server.once("error", fail) && listen(port).then(() => ok(1))),
    );
    await scene.start(options);
    await until("several retries", () => turnedAway >= 6);
    context.expect((await cluster.get(scene.note("old"))).metadata.finalizers).toEqual(["unmoor.dev/cold"]);

    serve = host;
    await Promise.all([scene.shows("new"), cluster.waitUntilGone(scene.note("old"))]);
    context.expect(await cluster.get(configMap(scene.namespace, "old-control"))).toBeUndefined();
  });

  test("behind a broker that loses the first event, the reply to the second counts", async (context) => {
    const scene = await sceneFor("broker", context);
    const counted = [];
    let accepted = 0;
    const deliver = async (trigger) => {
      if (accepted++ > 0) void scene.handle(trigger).then((reply) => counted.push(watcher.receive(reply)));
    };
    const watcher = await scene.start({ deliver, timing: { replyTimeoutMs: 3_000 } });
    await scene.create("a");
    await until("a reply that counts", () => counted.includes(true));
    context.expect(scene.logged(/delivery failed/)[0].error).toBe("no reply within 3 s");
  });

  test("inputs wake their parent, even one that changes between the read and the reply", async (context) => {
    const scene = await sceneFor("input", context);
    await scene.start();
    const input = configMap(scene.namespace, "a-input", "late");
    afterRead.hook = async (name) => {
      if (name !== "a") return;
      afterRead.hook = undefined;
      await cluster.create(input);
      // The watcher has seen the input by the time that it repairs a later change to the same kind.
      await scene.create("b");
      await cluster.delete(configMap(scene.namespace, "b-worker"));
      await scene.shows("b", "absent 0");
    };
    await cluster.create(scene.note("a"));
    await scene.shows("a", "late 0");
    const chosen = await cluster.create(configMap(scene.namespace, "chosen", "", { for: "a" }));
    await scene.shows("a", "late 1");
    await cluster.patch(chosen, { metadata: { labels: { for: "nobody" } } });
    await scene.shows("a", "late 0");
    await cluster.delete(input);
    context.expect((await scene.shows("a", "absent 0")).data).toEqual({ message: "absent 0" });
  });

  test("a fight with another writer is braked and named on the object, until it ends", async (context) => {
    const scene = await sceneFor("fight", context);
    await scene.start({ timing: { brakeBaseMs: 200, brakeCapMs: 1_000 } });
    await scene.create("a");
    const report = async () => JSON.stringify((await cluster.get(scene.note("a"))).status.conditions);
    let reported = "";
    for (let round = 0; round < 30 && !reported.includes("HotLoop"); round++) {
      await cluster.patch(configMap(scene.namespace, "a-worker"), { data: { message: "mine" } });
      await scene.shows("a");
      reported = await report();
    }
    const target = `ConfigMap ${scene.namespace}/a-worker`;
    const braked = scene.logged(/hot loop braked/).at(-1);
    context.expect(braked).toMatchObject({ target, field: context.expect.stringMatching(/^data/) });
    context.expect(reported).toContain(`${braked.field} of ${target}`);
    await until("the report to clear", async () => !(await report()).includes("HotLoop"));
    context.expect(scene.logged(/hot loop/).at(-1).message).toBe("hot loop ended");
  });

  test("what a parent left held while the watcher was down is released at start-up", async (context) => {
    const scene = await sceneFor("left", context);
    const first = await scene.start();
    await scene.create("a");
    await first.stop();
    const control = configMap(scene.namespace, "a-control");
    const held = await cluster.patch(control, { metadata: { ownerReferences: null } });
    context.expect(held.metadata.labels).toHaveProperty(["unmoor.dev/hold"]);
    await cluster.patch(scene.note("a"), { metadata: { finalizers: null } });
    await cluster.delete(scene.note("a"));
    await scene.start();
    await cluster.waitFor(control, ({ metadata }) => !metadata.labels?.["unmoor.dev/hold"]);
  });

  test("a kind that is refused is reported once and retried, and does not hold up the others", async (context) => {
    const scene = await sceneFor("refused", context);
    scene.proxy.hook = ({ path }) => (path.endsWith("/secrets") ? { status: 403 } : undefined);
    await scene.start({ timing: { refusedCapMs: 500 } });
    await scene.create("a");
    await until("retries", () => listsOf(scene.proxy, "/secrets").length >= 3);
    scene.proxy.hook = undefined;
    await until("the watch", () => scene.proxy.openStreams().some(({ path }) => path.endsWith("/secrets")));
    context.expect(scene.logged(/not allowed/)).toMatchObject([{ level: "error", kind: "Secret" }]);
  });

  test("a gateway's 404 is reported as an outage, and no kind is taken for gone", async (context) => {
    const scene = await sceneFor("gateway", context);
    await scene.start();
    await scene.create("a");
    await scene.drain();
    // A gateway may well answer /readyz itself.
    scene.proxy.hook = ({ path }) => (path === "/readyz" ? undefined : { status: 404, body: "404 page not found" });
    await until("the reports", () => {
      scene.proxy.cutStreams();
      return scene.logged(/watch interrupted/).length >= 4 && scene.logged(/discovery failed/).length > 0;
    });
    await cluster.patch(scene.note("a"), { spec: { message: "two" } });
    scene.proxy.hook = undefined;
    await scene.shows("a", "two");
    context.expect(scene.logged(/no longer served/)).toEqual([]);
  });

  test("the function's own kind may appear, disappear and come back", async (context) => {
    const scene = await watcherScene(cluster, late, context);
    await scene.start({ timing: { discoveryPollMs: 600_000 } });
    const crd = generateCrd(late);
    for (const [round, name] of ["a", "b"].entries()) {
      await cluster.create(crd);
      await until("the kind to be served", () => cluster.create(scene.note(name)));
      await scene.shows(name);
      await cluster.delete(crd);
      await cluster.waitUntilGone(crd);
      await until("the report", () => scene.logged(/no longer served/).length > round);
    }
    const states = scene.logged(/served/).map(({ message }) => message.replace(/kind is |;.*/g, ""));
    context.expect(states).toEqual(["not served", "served", "no longer served", "served", "no longer served"]);
  });

  test("without the right to watch definitions, polling finds a group's members as they come and go", async (context) => {
    const scene = await sceneFor("group", context);
    scene.proxy.hook = ({ path }) => (path.endsWith("/customresourcedefinitions") ? { status: 403 } : undefined);
    await scene.start({ timing: { discoveryPollMs: 1_000 } });
    await cluster.create(scene.note("a"));
    await scene.shows("a", "none");
    const crd = await cluster.create(generateCrd(member));
    await scene.shows("a", "0");
    await cluster.create({ ...scene.note("m"), apiVersion: `${MEMBER.group}/v1` });
    await scene.shows("a", "1");
    await cluster.delete(crd);
    await scene.shows("a", "none");
    await until("the report", () => scene.logged(/no longer served/).length > 0);
    context.expect(scene.logged(/no longer served/)).toMatchObject([{ kind: `Note.${MEMBER.group}` }]);
  });

  test("stopping closes the watches, and gives up on an invocation that hangs", async (context) => {
    const scene = await sceneFor("stop", context);
    const signals = [];
    const deliver = (_trigger, signal) => new Promise(() => signals.push(signal));
    const watcher = await scene.start({ deliver, timing: { stopGraceMs: 100 } });
    await cluster.create(scene.note("a"));
    await Promise.all([allWatching(scene.proxy), until("an invocation", () => signals.length)]);
    await watcher.stop();
    await until("the watches to close", () => scene.proxy.openStreams().length === 0);
    context.expect([watcher.isReady(), signals.map(({ aborted }) => aborted)]).toEqual([false, [true]]);
  });
});

describe("with the API server restarting", () => {
  test("after a 410 in the stream the watcher lists afresh, applies the edit and restores the child", async (context) => {
    const scene = await sceneFor("expired", context);
    await missChanges(scene, async () => {
      // Requests wait, because a watcher that has found the server down lists again anyway.
      const restarted = cluster.plane.compact().then(() => cluster.plane.restartApiServer());
      scene.proxy.hook = () => restarted;
      await restarted;
    });
    const kindsListed = scene.logged(/listing again/).map(({ kind }) => kind);
    context.expect(kindsListed).toEqual(context.expect.arrayContaining(["ConfigMap", "Note.expired.example.dev"]));
  });

  test("a watcher that starts during an outage waits for the server, and outlasts the next one", async (context) => {
    const scene = await sceneFor("restart", context);
    await cluster.create(scene.note("before"));
    await cluster.plane.stopApiServer();
    let ready = false;
    const starting = scene.start().then(() => {
      ready = true;
    });
    await until("several attempts", () => scene.proxy.requests.length >= 3);
    context.expect(ready).toBe(false);
    await Promise.all([cluster.plane.startApiServer(), starting]);
    await scene.shows("before");

    await cluster.plane.restartApiServer();
    await Promise.all([scene.create("after"), cluster.delete(scene.note("before"))]);
    await cluster.waitUntilGone(scene.note("before"));
    context.expect(scene.logged(/no longer served/)).toEqual([]);
  });
});
