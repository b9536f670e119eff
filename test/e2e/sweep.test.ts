// A restart or a resync costs a few events and lists, whatever the number of objects, and still repairs what was missed.
import { kinds } from "unmoor";
import { describe, test } from "vitest";
import { mark } from "../../infra/testing/audit.ts";
import { useCluster } from "../../infra/testing/cluster.ts";
import { until } from "../../infra/testing/wait.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import { handleTrigger } from "../../shared/host/dispatch.ts";
import { numbered } from "../support/samples.ts";
import { configMap, noteFunction, watcherScene } from "../support/watcher-scene.ts";

const calls = [];
const withInput = async ({ spec }, { read }) =>
  spec.message === "one" ? "one" : ((await read(kinds.ConfigMap, spec.message))?.data.message ?? "absent");
const withSelected = async ({ metadata }, { list }) =>
  (await list(kinds.ConfigMap, { matchLabels: { for: metadata.name } }))[0]?.data.message ?? "one";
const functions = {
  quiet: noteFunction("quiet"),
  missed: noteFunction("missed", { message: withInput }),
  selecting: noteFunction("selecting", { message: withSelected }),
  upgraded: noteFunction("upgraded"),
  early: noteFunction("early"),
  followed: noteFunction("followed"),
  outside: noteFunction("outside", {
    async message({ metadata, spec }, { call }) {
      if (spec.message === "outside") await call("look outside", () => calls.push(metadata.name));
      return "one";
    },
  }),
};
const cluster = useCluster({ crds: Object.values(functions).map(generateCrd) });
const names = numbered("note", 30);
/** A list gives them in this order, so it is never among the first, which get passes of their own. */
const [LATE, LATER, LATEST, LAST] = names.toSorted().slice(-4);

/** Thirty settled notes, and no watcher. `messages` are those that are not "one". */
async function settle(topic, context, messages = {}) {
  const scene = await watcherScene(cluster, functions[topic], context);
  await Promise.all(names.map((name) => cluster.create(scene.note(name, messages[name]))));
  const watcher = await scene.start();
  await Promise.all(names.map((name) => cluster.waitForCondition(scene.note(name), "Ready", "True")));
  await until("the watcher to be idle", () => watcher.isIdle());
  await watcher.stop();
  scene.events.length = 0;
  return scene;
}

const triggersOf = (scene) => scene.events.filter(({ data }) => data.hints);
const sweepsOf = (scene) => scene.events.filter(({ data }) => data.swept);

describe.concurrent("among settled objects", () => {
  test("G4: a restart takes a few events and reads, and no write", async ({ expect, ...context }) => {
    const scene = await settle("quiet", context);
    const since = await mark(cluster.plane);
    const watcher = await scene.start({ concurrency: 1 });
    await until("the watcher to be idle", () => watcher.isIdle());
    const requests = await cluster.requests({ since, namespace: scene.namespace, user: "unmoor" });
    expect(triggersOf(scene)).toHaveLength(2);
    expect(new Set(requests.map(({ verb }) => verb))).toEqual(new Set(["get", "list"]));
    // One by one, there would be four for each note.
    expect(requests.length).toBeLessThan(names.length);
  });

  test("G7: what changed while no watcher ran is repaired", async ({ expect, ...context }) => {
    const scene = await settle("missed", context, { [LATEST]: "before", [LAST]: "after" });
    const { namespace } = scene;
    await cluster.patch(configMap(namespace, `${LATE}-worker`), { data: { message: "edited" } });
    await cluster.delete(configMap(namespace, `${LATER}-worker`));
    await cluster.create(configMap(namespace, "before", "new"));
    const watcher = await scene.start({ concurrency: 1 });
    await Promise.all([scene.shows(LATE), scene.shows(LATER), scene.shows(LATEST, "new")]);
    await until("the watcher to be idle", () => watcher.isIdle());
    expect(sweepsOf(scene).flatMap(({ data }) => data.swept.filter((answer) => !answer))).toHaveLength(3);
    expect(scene.triggers(LAST)).toEqual([]);

    // The watcher knows of this input from the sweep alone.
    await cluster.create(configMap(namespace, "after", "new"));
    await scene.shows(LAST, "new");
  });

  test("a selector of each object's own takes few lists, and finds what has come", async ({ expect, ...context }) => {
    const scene = await settle("selecting", context);
    const { namespace } = scene;
    await cluster.create(configMap(namespace, "input", "new", { for: LAST }));
    const since = await mark(cluster.plane);
    const watcher = await scene.start({ concurrency: 1 });
    await scene.shows(LAST, "new");
    await until("the watcher to be idle", () => watcher.isIdle());
    const requests = await cluster.requests({ since, namespace, user: "unmoor" });
    expect(requests.filter(({ verb }) => verb === "list").length).toBeLessThan(names.length / 2);
  });

  test("a resync brings new code to the one object that it changes", async ({ expect, ...context }) => {
    const scene = await settle("upgraded", context);
    let fn = { ...functions.upgraded, resyncSeconds: 2 };
    await scene.start({ functions: [fn], deliver: (trigger) => handleTrigger([fn], trigger, scene.runtime) });
    await until("a sweep", () => sweepsOf(scene).length > 0);
    fn = noteFunction("upgraded", { message: ({ metadata }) => (metadata.name === LAST ? "two" : "one") });
    await scene.shows(LAST, "two");
    const written = scene.events.filter(({ data }) => data.writes?.length).map(({ data }) => data.name);
    expect(written.filter((name) => name !== LAST)).toEqual([]);
  });

  test("an object that calls out gets a pass of its own, and calls only then", async ({ expect, ...context }) => {
    const scene = await settle("outside", context, { [LAST]: "outside" });
    calls.length = 0;
    const watcher = await scene.start({ concurrency: 1 });
    await until("the watcher to be idle", () => watcher.isIdle());
    expect(triggersOf(scene)).toHaveLength(3);
    expect(calls).toEqual([LAST]);
  });

  test("the first look at a kind that only replies have named costs one sweep", async ({ expect, ...context }) => {
    const scene = await settle("followed", context);
    const wakeOn = [{ group: "absent.example.dev", kind: "Member" }];
    const deliver = async (trigger) => {
      const reply = await scene.handle(trigger);
      return { ...reply, data: { ...reply.data, swept: reply.data.swept?.map(() => ({ wakeOn })) } };
    };
    const watcher = await scene.start({ concurrency: 1, deliver });
    await until("the objects to be woken", () => triggersOf(scene).length > 2 && watcher.isIdle());
    expect(triggersOf(scene)).toHaveLength(3);
  });

  test("a new object does not wait for the list of children", async ({ expect, ...context }) => {
    const scene = await watcherScene(cluster, functions.early, context);
    await cluster.create(scene.note("new"));
    let letThrough = () => {};
    const held = new Promise((resolve) => (letThrough = resolve));
    scene.proxy.hook = ({ path }) => (path.endsWith("/configmaps") ? held : undefined);
    let isReady = false;
    const starting = scene.start().then(() => (isReady = true));
    await scene.shows("new");
    expect(isReady).toBe(false);
    letThrough();
    await starting;
  });
});
