import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { KubeClient } from "../../../shared/kube/client.ts";
import { silentLogger } from "../../../shared/log.ts";
import { listen } from "../../../test/support/loopback.ts";
import { until } from "../../../test/support/wait.ts";
import { DEFAULT_TIMING } from "../timing.ts";
import { WatchManager } from "./manager.ts";

const event = (type, resourceVersion) => `${JSON.stringify({ type, object: { metadata: { resourceVersion } } })}\n`;

/** Watches the notes of a server whose state the test sets. `asked` has a word for each request for them. */
async function watchNotes({ verbs = ["list", "watch"], timing, first = [], ...initial } = {}) {
  const state = { version: "100", names: ["a"], isDown: false, ...initial };
  const [asked, watches, lists, steps] = [[], [], [], []];
  const resources = [{ name: "notes", kind: "Note", namespaced: false, verbs }];
  const server = createServer((request, response) => {
    const { pathname, searchParams: query } = new URL(request.url, "http://server");
    const send = (body) => response.end(JSON.stringify(body));
    if (!pathname.endsWith("/notes")) return send({ groupVersion: pathname.slice("/apis/".length), resources });
    if (query.has("watch")) {
      asked.push(`watch ${query.get("resourceVersion")}`);
      watches.push(Object.assign(response, { seconds: Number(query.get("timeoutSeconds")) }));
      return response.flushHeaders();
    }
    asked.push(query.get("limit") === "1" ? "version" : "list");
    if (state.isDown) return response.writeHead(503).end();
    const items = state.names.map((name) => ({ metadata: { name } }));
    send({ apiVersion: "meta.k8s.io/v1", metadata: { resourceVersion: state.version }, items });
  });
  const cluster = { server: `http://127.0.0.1:${(await listen(server)).port}` };
  const client = new KubeClient({ cluster, user: {}, namespace: "default" });
  const listing = (group, names = []) => {
    steps.push(`begin ${group}`);
    const complete = () => {
      steps.push(`complete ${group}`);
      lists.push(names.join());
    };
    return { add: ({ name }) => names.push(name), complete };
  };
  const manager = new WatchManager({
    client,
    fixed: [{ group: "example.dev", version: "v1", kind: "Note" }, ...first],
    first,
    observe: ({ group }) => ({ listing: () => listing(group), changed() {} }),
    onServed() {},
    timing: { ...DEFAULT_TIMING, retryBaseMs: 5, ...timing },
    log: silentLogger,
  });
  onTestFinished(() => manager.stop().then(() => client.close()));
  await manager.ready;
  return { state, asked, lists, steps, manager, watch: (index) => until("a watch", () => watches[index]) };
}

/** A watch that ends at once counts as broken. */
const endLater = (watch, last) => setTimeout(() => watch.end(last), 1000);

test("a watch is asked to last 5 to 10 minutes, and one that ends with a bookmark costs no other request", async () => {
  const { asked, watch } = await watchNotes();
  endLater(await watch(0), event("BOOKMARK", "120"));
  const { seconds } = await watch(1);
  expect(asked).toEqual(["list", "watch 100", "watch 120"]);
  expect(seconds).toBeGreaterThanOrEqual(300);
  expect(seconds).toBeLessThanOrEqual(600);
});

test("a broken watch resumes without a list", async () => {
  const { asked, watch } = await watchNotes();
  (await watch(0)).destroy();
  await watch(1);
  expect(asked).toEqual(["list", "watch 100", "version", "watch 100"]);
});

test.for([
  ["breaks", (watch) => watch.destroy()],
  ["ends without a bookmark", (watch) => endLater(watch)],
])("a restored server is listed again when the watch %s", async ([, end]) => {
  const { state, asked, lists, watch } = await watchNotes();
  Object.assign(state, { version: "99", names: ["restored"] });
  end(await watch(0));
  await watch(1);
  expect(asked).toEqual(["list", "watch 100", "version", "list", "watch 99"]);
  expect(lists).toEqual(["a", "restored"]);
});

test("so is one that was down, although its version has passed the old one since", async () => {
  const { state, asked, lists, watch } = await watchNotes();
  state.isDown = true;
  (await watch(0)).destroy();
  await until("an attempt", () => asked.includes("version"));
  Object.assign(state, { isDown: false, version: "101", names: ["restored"] });
  await watch(1);
  expect(lists).toEqual(["a", "restored"]);
});

test("a watch that misses a bookmark is replaced, but not again until the kind has sent one", async () => {
  const { state, asked, watch, manager } = await watchNotes({ timing: { bookmarkMs: 300 } });
  const second = await watch(1);
  state.version = "120";
  setTimeout(() => second.write(event("BOOKMARK", "120")), 1000);
  await watch(2);
  // This one misses its bookmark too, so more may have been asked by now.
  expect(asked.slice(0, 6)).toEqual(["list", "watch 100", "version", "watch 100", "version", "watch 120"]);
  expect(manager.failingKinds()).toEqual([]);
});

test("a kind without watch, whose lists have no version, is listed at intervals", async () => {
  const { state, asked, lists } = await watchNotes({ verbs: ["list"], version: undefined, timing: { relistMs: 20 } });
  expect(lists[0]).toBe("a");
  state.names = ["b"];
  await until("the change", () => lists.includes("b"));
  expect(new Set(asked)).toEqual(new Set(["list"]));
});

test("a kind without list is left alone", async () => {
  expect((await watchNotes({ verbs: ["create"] })).asked).toEqual([]);
});

test("the kinds that go first are listed whole before any other is begun", async () => {
  const { steps } = await watchNotes({ first: [{ group: "own.dev", version: "v1", kind: "Note" }] });
  expect(steps).toEqual(["begin own.dev", "complete own.dev", "begin example.dev", "complete example.dev"]);
});
