import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { DEFAULT_TIMING } from "../timing.ts";
import { WorkQueue } from "./work-queue.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const advance = (ms) => vi.advanceTimersByTimeAsync(ms);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function schedule(work = () => ({}), options = {}) {
  const runs = [];
  const workQueue = new WorkQueue({
    run: async (job) => {
      runs.push({ job, at: performance.now() });
      return (await work(job)) ?? {};
    },
    lockOf: (job) => job,
    concurrency: 2,
    resyncMs: 600_000,
    timing: DEFAULT_TIMING,
    ...options,
  });
  workQueue.start();
  const gaps = () => runs.slice(1).map(({ at }, index) => at - runs[index].at);
  return { workQueue, runs, gaps };
}

test("wakes during a run make one more run", async () => {
  const { workQueue, runs } = schedule(() => sleep(100));
  for (let wake = 0; wake < 9; wake++) {
    workQueue.wake("a", "related");
    await advance(10);
  }
  await advance(10_000);
  expect(runs).toHaveLength(2);
});

test("a new change overtakes start-up work", async () => {
  const { workQueue, runs } = schedule(() => sleep(10), { concurrency: 1 });
  for (const job of ["a", "b", "c", "d"]) workQueue.wake(job, "background");
  await advance(5);
  workQueue.wake("new", "spec");
  workQueue.wake("d", "related");
  await advance(100);
  expect(runs.map(({ job }) => job)).toEqual(["a", "new", "d", "b", "c"]);
});

/** How many ran together at most, in each stretch of time that `peak` is asked about. */
function crowded(outcomeOf) {
  let [running, most] = [0, 0];
  const work = async (job) => {
    most = Math.max(most, ++running);
    await sleep(job === "slow" ? 100 : 10);
    running--;
    return outcomeOf(job);
  };
  const { workQueue } = schedule(work, { concurrency: 16 });
  for (let job = 0; job < 1000; job++) workQueue.wake(job, "background");
  const peak = async (ms) => {
    most = running;
    await advance(ms);
    return most;
  };
  return { workQueue, peak };
}

test("checks of settled objects take a quarter of the places, and one beside a new change", async () => {
  const { workQueue, peak } = crowded(() => ({}));
  expect(await peak(55)).toBe(4);
  workQueue.wake("slow", "spec");
  await peak(10);
  expect(await peak(80)).toBe(2);
  expect(await peak(50)).toBe(4);
});

test("runs that hang hold up no start-up work while there are places left", async () => {
  const { workQueue, runs } = schedule((job) => sleep(job < 9 ? 30_000 : 10), { concurrency: 16 });
  workQueue.wake(0, "spec");
  for (let job = 1; job < 100; job++) workQueue.wake(job, "background");
  await advance(2000);
  expect(runs).toHaveLength(100);
});

test("start-up work takes every place for as long as it finds something to write", async () => {
  const { peak } = crowded((job) => ({ wrote: job < 200 }));
  expect(await peak(55)).toBe(16);
  await peak(150);
  expect(await peak(50)).toBe(4);
});

test.each([
  ["keeps its place", 0, ["a", "a", "b", "c"]],
  ["that is braked gives up its place", 5, ["a", "b", "c", "a"]],
])("a follow-up %s", async (_what, brakeMs, order) => {
  const outcomes = [{ followUp: true, requeueMs: 0, brakeMs }];
  const { workQueue, runs } = schedule(() => sleep(10).then(() => outcomes.pop()), { concurrency: 1 });
  for (const job of ["a", "b", "c"]) workQueue.wake(job, "spec");
  await advance(100);
  expect(runs.map(({ job }) => job)).toEqual(order);
});

test("endless new work does not starve the background", async () => {
  const { workQueue, runs } = schedule(() => sleep(10).then(() => ({ requeueMs: 0 })), { concurrency: 1 });
  workQueue.wake("busy", "spec");
  workQueue.wake("old", "background");
  await advance(200);
  expect(runs.map(({ job }) => job)).toContain("old");
});

test.each([
  ["failed", 60_000],
  ["unreachable", 10_000],
])("retries after %s grow to %i ms and never end", async (failure, cap) => {
  const { workQueue, gaps } = schedule(() => ({ failure }));
  workQueue.wake("a", "spec");
  await advance(3_600_000);
  const early = gaps().slice(0, 6);
  expect(early).toEqual(early.toSorted((a, b) => a - b));
  expect(early[0]).toBeLessThanOrEqual(200);
  expect(Math.max(...gaps())).toBeLessThanOrEqual(cap);
  expect(Math.min(...gaps().slice(10))).toBeGreaterThanOrEqual(cap * 0.8);
  expect(gaps().length).toBeGreaterThan(3_600_000 / cap);
});

test.each([
  ["spec", 1],
  ["related", 1],
  ["status", 0],
  ["background", 0],
])("deep in a back-off, a %s wake makes %i runs within a second", async (cause, expected) => {
  let failure = "failed";
  const { workQueue, runs } = schedule(() => ({ failure }));
  workQueue.wake("a", "spec");
  while (runs.length < 10) await vi.advanceTimersToNextTimerAsync();
  failure = undefined;
  workQueue.wake("a", cause);
  await advance(1_000);
  expect(runs).toHaveLength(10 + expected);
});

test("a failing job that stirs its own children still slows down", async () => {
  const { workQueue, runs } = schedule((job) => {
    setTimeout(() => workQueue.wake(job, "related"), 5);
    return { failure: "failed" };
  });
  workQueue.wake("a", "spec");
  await advance(120_000);
  expect(runs.length).toBeLessThan(16);
});

test("a requeue comes on time, and resyncs follow with jitter", async () => {
  const outcomes = [{ requeueMs: 5_000 }];
  const { workQueue, gaps } = schedule(() => outcomes.shift());
  workQueue.wake("a", "spec");
  await advance(6_000_000);
  const [requeue, ...resyncs] = gaps();
  expect(requeue).toBe(5_000);
  expect(resyncs.every((gap) => gap >= 480_000 && gap <= 600_000)).toBe(true);
  expect(new Set(resyncs).size).toBeGreaterThan(5);
});

test("a requeue beyond the range of timers does not fire at once", async () => {
  const { workQueue, runs } = schedule(() => ({ requeueMs: 2 ** 40 }), { resyncMs: 2 ** 40 });
  workQueue.wake("a", "spec");
  await advance(60_000);
  expect(runs).toHaveLength(1);
});

test("stopping waits for the run in flight and leaves no timer", async () => {
  const { workQueue, runs } = schedule(() => sleep(100).then(() => ({ requeueMs: 1 })));
  workQueue.wake("a", "spec");
  workQueue.wake("b", "spec", 5_000);
  await advance(10);
  const stopped = vi.fn();
  void workQueue.stop().then(stopped);
  workQueue.wake("c", "spec");
  await advance(50);
  expect(stopped).not.toHaveBeenCalled();
  await advance(50);
  expect(stopped).toHaveBeenCalled();
  expect([runs.length, vi.getTimerCount()]).toEqual([1, 0]);
});

test("whatever happens, locks and the concurrency hold, and every wake is followed by a run", async () => {
  const step = fc.record({
    job: fc.constantFrom("a1", "a2", "b1", "c1", "d1"),
    action: fc.constantFrom("spec", "related", "status", "background", "forget"),
    pause: fc.nat(30),
  });
  const outcome = fc.constantFrom({}, { failure: "failed" }, { requeueMs: 0 }, { brakeMs: 500 });
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 40 }), fc.array(outcome), async (steps, outcomes) => {
      const owed = new Set();
      const active = [];
      let violated = false;
      const work = async (job) => {
        owed.delete(job);
        violated ||= active.includes(job[0]) || active.length >= 2;
        active.push(job[0]);
        await sleep(20);
        active.splice(active.indexOf(job[0]), 1);
        return outcomes.pop();
      };
      const { workQueue } = schedule(work, { lockOf: (job) => job[0] });
      for (const { job, action, pause } of steps) {
        owed[action === "forget" ? "delete" : "add"](job);
        if (action === "forget") workQueue.forget(job);
        else workQueue.wake(job, action);
        await advance(pause);
      }
      await advance(300_000);
      expect({ violated, owed: [...owed], idle: workQueue.isIdle() }).toEqual({
        violated: false,
        owed: [],
        idle: true,
      });
      await workQueue.stop();
    }),
    { seed: 2 },
  );
});
