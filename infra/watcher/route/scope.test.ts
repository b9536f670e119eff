import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { CONFIG_MAP, dispatcherRig, marked, QUEUE, queue } from "../../../test/support/dispatcher-rig.ts";
import { WorkQueue } from "../queue/work-queue.ts";
import { DEFAULT_TIMING } from "../timing.ts";
import { shardOf } from "./scope.ts";
import { parseSelector } from "./selector-syntax.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const held = (parent) => marked(`${parent.name}-child`, parent, { child: true, held: true });
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

describe("a selector", () => {
  const scope = { selector: parseSelector("team=a") };
  const labels = { team: "a" };

  test("sends nothing for a parent outside it or one that has left, and takes on one that enters", async () => {
    const [inside, outside] = [queue("in", { labels }), queue("out")];
    const rig = dispatcherRig({ scope, queues: [inside, outside], configMaps: [held(inside), held(outside)] });
    expect(await rig.woken()).toEqual(["in"]);
    rig.change(QUEUE, queue("in"));
    rig.change(CONFIG_MAP, held(inside));
    expect(await rig.woken(7_200_000)).toEqual([]);
    rig.change(QUEUE, queue("out", { labels }));
    expect(await rig.woken()).toEqual(["out"]);
  });

  test("drops a parent that leaves during its pass", async () => {
    const answer = () => sleep(1000).then(() => ({ requeueAfterSeconds: 1 }));
    const rig = dispatcherRig({ scope, queues: [queue("a", { labels })], answer });
    await rig.sent(10);
    rig.change(QUEUE, queue("a"));
    expect(await rig.woken()).toEqual([]);
  });

  test("releases what a vanished parent held, unless a parent outside it has the name now", async () => {
    const queues = [queue("reborn", { uid: "uid-new" })];
    const rig = dispatcherRig({ scope, queues, configMaps: [held(queue("gone")), held(queue("reborn"))] });
    expect(await rig.woken()).toEqual(["gone"]);
  });
});

test("each parent, present or vanished, belongs to exactly one shard", async () => {
  const all = Array.from({ length: 90 }, (_, index) => queue(`q${index}`));
  const shares = [];
  for (const index of [0, 1, 2]) {
    const scope = { shard: { index, count: 3 } };
    shares.push(await dispatcherRig({ scope, queues: all.slice(30), configMaps: all.map(held) }).woken());
  }
  expect(shares.flat().sort()).toEqual(all.map(({ name }) => name).sort());
  for (const share of shares) expect(share.length).toBeGreaterThan(15);
});

test("the hash is the first four bytes of the SHA-256 of NAMESPACE/NAME, for ever", () => {
  expect(shardOf("shop", "web", 2 ** 32)).toBe(0x97375646);
});

test("a namespace's list speaks for that namespace alone", async () => {
  const [a, b, c] = ["a", "b", "c"].map((name) => queue(name, { namespace: name }));
  const rig = dispatcherRig({ scope: { namespaces: ["a", "b"] } });
  const [inA, inB] = ["a", "b"].map((namespace) => rig.router.observe(QUEUE, namespace));
  const list = (observer, object) => {
    const listing = observer.listing();
    listing.add(object);
    listing.complete();
  };
  for (const parent of [a, b, c]) rig.change(CONFIG_MAP, { ...held(parent), namespace: parent.namespace });
  list(inA, a);
  expect(await rig.woken()).toEqual(["a"]);
  list(inB, b);
  expect(await rig.woken()).toEqual(["b"]);
  list(inA, a);
  rig.router.observe(CONFIG_MAP, "a").listing().complete();
  expect(await rig.woken()).toEqual(["a"]);
});

describe("turns", () => {
  function flooded(concurrency, ms) {
    const started = [];
    const workQueue = new WorkQueue({
      async run(job) {
        started.push(job[0]);
        await sleep(ms[job[0]]);
        return {};
      },
      ...{ lockOf: (job) => job, flowOf: (job) => job[0], flows: Object.keys(ms) },
      ...{ concurrency, resyncMs: 3_600_000, timing: DEFAULT_TIMING },
    });
    const flood = (flow) => {
      for (let index = 0; index < 100; index++) workQueue.wake(`${flow}${index}`, "spec");
    };
    workQueue.start();
    flood("a");
    return { workQueue, started, flood };
  }

  test("a function alone has every place", async () => {
    const { workQueue } = flooded(16, { a: 1000 });
    await vi.advanceTimersByTimeAsync(500);
    expect(workQueue.load("a")).toEqual({ inFlight: 16, urgent: 84, background: 0, oldestQueuedMs: 500 });
  });

  test.for([2, 16])(
    "of %i places, a function that hangs leaves one for a function that comes later",
    async (places) => {
      const { workQueue, started, flood } = flooded(places, { a: 120_000, b: 10 });
      await vi.advanceTimersByTimeAsync(1000);
      flood("b");
      await vi.advanceTimersByTimeAsync(1100);
      expect(started.filter((flow) => flow === "b")).toHaveLength(100);
      expect(workQueue.load("a").inFlight).toBe(places - 1);
    },
  );

  test("with one place, flooded functions take turns", async () => {
    const { started, flood } = flooded(1, { a: 10, b: 10, c: 10 });
    flood("b");
    flood("c");
    await vi.advanceTimersByTimeAsync(85);
    expect(started.join("")).toBe("abcabcabc");
  });

  test("a slow function and a quick one end up with half the places each", async () => {
    const { workQueue, flood } = flooded(8, { a: 1000, b: 100 });
    await vi.advanceTimersByTimeAsync(10);
    flood("b");
    await vi.advanceTimersByTimeAsync(2050);
    expect(["a", "b"].map((flow) => workQueue.load(flow).inFlight)).toEqual([4, 4]);
  });
});
