import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { EventType, echoOf } from "../../../shared/events/protocol.ts";
import {
  CONFIG_MAP,
  dispatcherRig,
  marked,
  metadata,
  QUEUE,
  queue,
  refOf,
} from "../../../test/support/dispatcher-rig.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const a = queue("a");
const wrote = (object, verb = "update") => ({
  verb,
  target: object.name,
  fields: ["data.x"],
  digest: "same",
  echo: echoOf(object.uid, verb === "delete" ? "gone" : object.resourceVersion),
});

/** The function's first pass is `first`; later ones do nothing. */
function startWith(first, options = {}) {
  const rig = dispatcherRig({ queues: [a], ...options });
  rig.answer = () => {
    rig.answer = () => ({});
    return first(rig);
  };
  return rig;
}

test.each([
  ["before", (show) => show()],
  ["after", (show) => setTimeout(show, 50)],
])("echoes that arrive %s the reply cause no event", async (_name, when) => {
  const rig = startWith(() => {
    const [parent, child, old] = [queue("a"), marked("child", a), marked("old", a)];
    when(() => {
      rig.change(QUEUE, parent);
      rig.change(CONFIG_MAP, child);
      rig.remove(CONFIG_MAP, old);
    });
    return { writes: [wrote(parent), wrote(child), wrote(old, "delete")], wakeOn: [CONFIG_MAP] };
  });
  expect(await rig.woken()).toEqual(["a"]);
});

test("somebody else's change beside an echo is answered", async () => {
  const rig = startWith(() => {
    const child = marked("child", a);
    rig.change(CONFIG_MAP, child);
    rig.change(CONFIG_MAP, marked("child", a));
    return { writes: [wrote(child)] };
  });
  expect(await rig.woken()).toEqual(["a", "a"]);
});

test("one parent's echo still wakes another owner", async () => {
  const b = queue("b");
  const shared = metadata("shared", { ownerReferences: [refOf(a), refOf(b)] });
  const rig = startWith(() => ({ writes: [wrote(shared)] }), { queues: [a, b] });
  await rig.sent();
  rig.change(CONFIG_MAP, shared);
  expect(await rig.woken()).toEqual(["b"]);
});

test.each([
  ["the input changes", (rig) => rig.change(CONFIG_MAP, metadata("input")), 2],
  ["another object changes", (rig) => rig.change(CONFIG_MAP, metadata("other")), 1],
  ["its kind is listed again", (rig) => rig.list(CONFIG_MAP, []), 2],
  ["too much changes to keep", (rig) => Array.from({ length: 3000 }, () => rig.change(CONFIG_MAP, metadata("x"))), 2],
])("when %s before the reply names the input, that is not lost", async (_name, meanwhile, passes) => {
  const rig = startWith(() => {
    meanwhile(rig);
    return { wakeOn: [{ ...CONFIG_MAP, names: ["input"] }] };
  });
  expect(await rig.sent()).toHaveLength(passes);
});

test("wakes stand until a reply replaces them", async () => {
  const answers = [{ wakeOn: [{ ...CONFIG_MAP, names: ["input"] }] }, {}, { wakeOn: [] }];
  const rig = dispatcherRig({ queues: [a], answer: () => answers.shift() });
  const passes = [];
  for (let round = 0; round < 4; round++) {
    passes.push((await rig.sent()).length);
    rig.change(CONFIG_MAP, metadata("input"));
  }
  expect(passes).toEqual([1, 1, 1, 0]);
});

test("a completed stage is followed up at once, and with a new id each time, until that is answered", async () => {
  const answers = [
    () => ({ type: EventType.stageCompleted, stage: "workers" }),
    () => Promise.reject(new Error("refused")),
    () => ({ type: EventType.teardownWaiting, requeueAfterSeconds: 5 }),
  ];
  const rig = dispatcherRig({ queues: [a], answer: () => answers.shift()?.() });
  const followUp = { source: "/unmoor/watcher", type: EventType.stageCompleted, data: { stage: "workers" } };
  const [atOnce, later] = [await rig.sent(0), await rig.sent()];
  expect(atOnce).toMatchObject([{ type: EventType.resourceChanged }, followUp]);
  expect(later).toMatchObject([followUp, { type: EventType.resourceChanged }]);
  expect(new Set(["reply-1", ...[...atOnce, ...later].map(({ id }) => id)]).size).toBe(5);
});

test.for([
  ["names no function", {}, {}, ["a"], 0],
  ["names another version", {}, { apiVersion: "example.dev/v9" }, ["a"], 0],
  ["names its function, which has it already", { function: "queue" }, {}, [], 0],
  ["misspells its function", { function: "queues" }, {}, [], 1],
  ["names another namespace", {}, { namespace: "else" }, [], 1],
  ["names another group", {}, { apiVersion: "else.dev/v1" }, [], 1],
])("a person's request that %s", async ([, attributes, data, woken, warnings]) => {
  const rig = dispatcherRig({ queues: [a, queue("b")] });
  await rig.sent();
  rig.request({ type: EventType.reconcileRequested, ...attributes, data: { ...refOf(a), uid: undefined, ...data } });
  expect([await rig.woken(), rig.warnings.length]).toEqual([woken, warnings]);
});

test("a follow-up hints only at what the watches have seen", async () => {
  const child = marked("child", a);
  const rig = startWith(
    () => ({ type: EventType.stageCompleted, stage: "workers", writes: [wrote(child, "delete")] }),
    {
      configMaps: [child],
    },
  );
  expect((await rig.sent(0))[1].data.hints).toEqual({ marked: 1 });
});

test("a stage that keeps completing is braked", async () => {
  const rig = dispatcherRig({ queues: [a], answer: () => ({ type: EventType.stageCompleted, stage: "workers" }) });
  const triggers = await rig.sent(120_000);
  expect(triggers.length).toBeLessThan(13);
  expect(triggers.at(-1).data.hints.loop.field).toBe("teardown stage workers");
});

test("a function that keeps editing its own spec is braked, although each edit is a new generation", async () => {
  let generation = 1;
  const rig = dispatcherRig({ queues: [a] });
  rig.answer = () => {
    setTimeout(() => rig.change(QUEUE, queue("a", { generation: ++generation })), 100);
    return {
      writes: [
        { verb: "patch", target: "Queue shop/a", fields: ["spec.count"], ownSpec: true, digest: `${generation}` },
      ],
    };
  };
  const triggers = await rig.sent(60_000);
  expect(triggers.length).toBeLessThan(30);
  expect(triggers.at(-1).data.hints.loop.field).toBe("spec.count");
});

test("a failing object is not driven by changes to its status", async () => {
  const rig = dispatcherRig({ queues: [a], answer: () => ({ type: EventType.reconcileFailed }) });
  await rig.sent(30_000);
  const noise = setInterval(() => rig.change(QUEUE, queue("a")), 10);
  expect((await rig.sent(30_000)).length).toBeLessThan(2);
  clearInterval(noise);
  rig.change(QUEUE, queue("a", { generation: 2 }));
  expect(await rig.sent(0)).toHaveLength(1);
});

async function fight() {
  const rig = dispatcherRig({ queues: [a] });
  rig.answer = () => {
    setTimeout(() => rig.change(CONFIG_MAP, marked("child", a)), 10);
    return { writes: [wrote(marked("child", a))] };
  };
  const triggers = await rig.sent(20_000);
  rig.answer = () => ({});
  return { rig, triggers };
}

const loopsOf = (triggers) => triggers.map(({ data }) => data.hints.loop?.field);

test("a fight is slowed and named, and its end brings one pass without the hint", async () => {
  const { rig, triggers } = await fight();
  expect(loopsOf(triggers)).toEqual([...Array(5), ...Array(4).fill("data.x")]);
  expect(loopsOf(await rig.sent())).toEqual(["data.x", undefined]);
});

test.each([{ generation: 2 }, { deletionTimestamp: "now" }])("%j lifts the brake at once", async (fields) => {
  const { rig } = await fight();
  rig.change(QUEUE, queue("a", fields));
  expect(loopsOf(await rig.sent(0))).toEqual([undefined]);
});

/** The times of the passes in ten minutes of a function that always fails with this reply. */
async function failingWith(reply) {
  const times = [];
  const answer = () => {
    times.push(performance.now());
    return { type: EventType.reconcileFailed, ...reply(times.length) };
  };
  await dispatcherRig({ queues: [a], answer }).sent(600_000);
  return times.slice(1).map((time, index) => time - times[index]);
}

test.each([
  [3, 3000],
  [200, 200_000],
  [0.001, 1000],
])("a failure that asks for a retry after %d s gets it after %i ms, each time", async (requeueAfterSeconds, ms) => {
  expect(new Set(await failingWith(() => ({ requeueAfterSeconds })))).toEqual(new Set([ms]));
});

test("a permanent failure is not retried, but a change is served", async () => {
  const rig = dispatcherRig({ queues: [a], answer: () => ({ type: EventType.reconcileFailed, permanent: true }) });
  expect(await rig.woken()).toEqual(["a"]);
  rig.change(QUEUE, queue("a", { generation: 2 }));
  expect(await rig.woken()).toEqual(["a"]);
});

test("a failure that asks for a retry at once is backed off", async () => {
  expect((await failingWith(() => ({ requeueAfterSeconds: 0 }))).at(-1)).toBeGreaterThan(45_000);
});

test("failed passes are soon retried while they get further, but not for writing to their parent", async () => {
  const further = await failingWith((pass) => ({ writes: [wrote(metadata(`member-${pass}`), "patch")] }));
  expect(Math.max(...further)).toBeLessThanOrEqual(5000);
  vi.clearAllTimers();
  const report = (pass) => ({ ...wrote(queue("a"), "patch"), fields: ["status.tries"], digest: `${pass}` });
  expect((await failingWith((pass) => ({ writes: [report(pass)] }))).at(-1)).toBeGreaterThan(45_000);
});

test("holds on 10,000 members cost one more pass, although the reply has room for few echoes and no names", async () => {
  const rig = startWith(() => {
    const members = Array.from({ length: 10_000 }, (_, index) => marked(`member-${index}`, a, { held: true }));
    for (const member of members) rig.change(CONFIG_MAP, member);
    return { writes: members.slice(0, 10).map((each) => wrote(each)), wakeOn: [{ ...CONFIG_MAP, namespace: "shop" }] };
  });
  expect((await rig.sent()).map(({ data }) => data.hints.marked)).toEqual([0, 10_000]);
});

test("a mark in another namespace cannot wake its parent more than once a second", async () => {
  const rig = dispatcherRig({ queues: [a] });
  await rig.sent();
  const noise = setInterval(() => rig.change(CONFIG_MAP, { ...marked("forged", a), namespace: "other" }), 10);
  const triggers = await rig.sent(10_500);
  clearInterval(noise);
  expect(triggers).toHaveLength(10);
});

describe("a teardown that ignores status", () => {
  const SHUTTING_DOWN = { generation: 2, deletionTimestamp: "2030-01-01T00:00:00Z", finalizers: ["slow"] };
  const deleted = () => queue("a", SHUTTING_DOWN);
  const child = (fields = {}) => ({ ...marked("child", a), ...SHUTTING_DOWN, ...fields });
  const waits = { type: EventType.teardownWaiting, ignoresStatus: true };

  async function waiting(first = child()) {
    const rig = dispatcherRig({ queues: [a], answer: () => waits });
    rig.change(QUEUE, deleted());
    rig.change(CONFIG_MAP, first);
    await rig.sent();
    return rig;
  }

  test("is not woken by a change that leaves a deleted child's metadata as it was", async () => {
    const rig = await waiting();
    rig.change(CONFIG_MAP, child({ managedFields: [{ manager: "its-controller", subresource: "status" }] }));
    expect(await rig.woken()).toEqual([]);
  });

  test.for([
    ["a child's finalizers", (rig) => rig.change(CONFIG_MAP, child({ finalizers: ["slower"] }))],
    ["its owners", (rig) => rig.change(CONFIG_MAP, child({ ownerReferences: [refOf(a)] }))],
    ["its labels", (rig) => rig.change(CONFIG_MAP, child({ labels: { ...child().labels, a: "b" } }))],
    ["its annotations", (rig) => rig.change(CONFIG_MAP, child({ annotations: { ...child().annotations, a: "b" } }))],
    ["its spec", (rig) => rig.change(CONFIG_MAP, child({ generation: 3 }))],
    ["its end", (rig) => rig.remove(CONFIG_MAP, child())],
    ["the parent's own status", (rig) => rig.change(QUEUE, deleted())],
  ])("is woken by %s", async ([, change]) => {
    const rig = await waiting();
    change(rig);
    expect(await rig.woken()).toEqual(["a"]);
  });

  test.for([
    ["has no generation", { generation: undefined }],
    ["is not being deleted", { deletionTimestamp: undefined }],
  ])("is woken by any change to a child that %s", async ([, fields]) => {
    const rig = await waiting(child(fields));
    rig.change(CONFIG_MAP, child(fields));
    expect(await rig.woken()).toEqual(["a"]);
  });

  test("is woken by a change that undoes what a list has found", async () => {
    const rig = await waiting();
    rig.list(CONFIG_MAP, [child({ finalizers: ["slower"] })]);
    await rig.sent();
    rig.change(CONFIG_MAP, child());
    expect(await rig.woken()).toEqual(["a"]);
  });

  test.for([
    [true, ["a"]],
    [false, ["a", "a"]],
  ])("goes by the reply of the pass during which a status changes: %s", async ([ignoresStatus, woken]) => {
    const rig = await waiting();
    rig.answer = () => {
      rig.answer = () => waits;
      rig.change(CONFIG_MAP, child());
      return { ...waits, ignoresStatus };
    };
    rig.change(QUEUE, deleted());
    expect(await rig.woken()).toEqual(woken);
  });
});
