import fc from "fast-check";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { EventType } from "../../../shared/events/protocol.ts";
import { seal } from "../../../shared/stored/index.ts";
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

const NAMESPACE = { group: "", kind: "Namespace" };
const a = queue("a");
const b = queue("b", { namespace: "other" });

async function settled(options = {}) {
  const rig = dispatcherRig({ queues: [a, b], ...options });
  await rig.sent();
  return rig;
}

describe("waking", () => {
  test.each([
    ["mark", marked("child", a)],
    ["owner reference", metadata("child", { ownerReferences: [refOf(a)] })],
  ])("an object wakes its parent as it gains, goes with, or loses its %s", async (_name, child) => {
    const rig = await settled();
    const woken = [];
    for (const [act, object] of [
      [rig.change, child],
      [rig.remove, child],
      [rig.change, child],
      [rig.change, metadata("child")],
      [rig.change, metadata("child")],
    ]) {
      act(CONFIG_MAP, object);
      woken.push(await rig.woken());
    }
    expect(woken).toEqual([["a"], ["a"], ["a"], ["a"], []]);
  });

  test("a label that has spread without its annotation wakes nobody", async () => {
    const rig = await settled();
    rig.change(CONFIG_MAP, { ...marked("copy", a), annotations: {} });
    expect(await rig.woken()).toEqual([]);
  });

  test("a terminating namespace wakes its own parents", async () => {
    const rig = await settled();
    rig.change(NAMESPACE, metadata("shop", { namespace: undefined, deletionTimestamp: "now" }));
    expect((await rig.sent()).map(({ data }) => [data.name, data.hints])).toEqual([["a", { marked: 0 }]]);
    rig.list(NAMESPACE, []);
    expect(rig.router.isTerminating("shop")).toBe(false);
  });

  test("a relist wakes those who missed a change or have inputs of that kind", async () => {
    const [c, d] = [queue("c"), queue("d")];
    const kept = marked("kept", d);
    const answer = ({ data }) => ({ wakeOn: data.name === "c" ? [{ ...CONFIG_MAP, names: ["input"] }] : [] });
    const rig = await settled({ queues: [a, b, c, d], configMaps: [marked("lost", a), kept], answer });
    rig.list(QUEUE, [a, { ...b, resourceVersion: "new" }, c, d]);
    rig.list(CONFIG_MAP, [kept]);
    expect((await rig.woken()).sort()).toEqual(["a", "b", "c"]);
  });

  test("a list that breaks off takes nothing for deleted", async () => {
    const rig = await settled({ configMaps: [marked("held", b, { held: true })] });
    rig.router.observe(QUEUE).listing().add(a);
    expect(await rig.woken()).toEqual([]);
  });

  test("a declared kind that comes or goes wakes every parent, and another kind only who named it", async () => {
    const route = { group: "example.org", kind: "Route" };
    const rig = await settled({ answer: ({ data }) => ({ wakeOn: data.name === "b" ? [route] : [] }) });
    rig.router.served(CONFIG_MAP, false, "related");
    expect(await rig.woken()).toEqual(["a", "b"]);
    rig.router.served(route, true, "related");
    expect(await rig.woken()).toEqual(["b"]);
  });

  test("the count of marks is right after any history of changes and lists", async () => {
    const step = fc.record({ name: fc.constantFrom("x", "y", "z"), of: fc.constantFrom(a, b), act: fc.nat(3) });
    await fc.assert(
      fc.asyncProperty(fc.array(step), async (steps) => {
        const rig = await settled();
        const objects = new Map();
        for (const { name, of, act } of steps) {
          const object = marked(name, of);
          if (act < 2) objects.set(name, { object, of });
          else objects.delete(name);
          if (act % 2)
            rig.list(
              CONFIG_MAP,
              [...objects.values()].map(({ object }) => object),
            );
          else (act ? rig.remove : rig.change)(CONFIG_MAP, object);
        }
        rig.change(QUEUE, queue("a"));
        const { hints } = (await rig.sent()).findLast(({ data }) => data.name === "a").data;
        expect(hints.marked).toBe([...objects.values()].filter(({ of }) => of === a).length);
        vi.clearAllTimers();
      }),
      { seed: 4 },
    );
  });
});

describe("a parent that is gone", () => {
  test.each([
    ["a held object", { held: true }, "teardown", 1],
    ["a needed object", { needed: true }, "no finalizer", 1],
    ["a child", { child: true }, "force", 1],
    ["a child", { child: true }, "teardown", 0],
    ["a child", { child: true }, "no finalizer", 0],
    ["a reported child", { child: true, stray: true }, "force", 0],
  ])("leaving %s %j after %s gets %i events", async (_name, flags, how, expected) => {
    const parent = how === "no finalizer" ? queue("a", { finalizers: [] }) : a;
    const rig = await settled({ queues: [parent], configMaps: [marked("left", a, flags)] });
    if (how === "teardown") {
      rig.answer = () => {
        rig.remove(QUEUE, parent);
        return { type: EventType.teardownCompleted };
      };
      rig.change(QUEUE, queue("a", { deletionTimestamp: "now" }));
      await rig.sent(0);
    } else {
      rig.remove(QUEUE, parent);
    }
    // A function that cannot release them must not be asked for ever.
    rig.answer = () => rig.change(CONFIG_MAP, marked("left", a, flags));
    expect((await rig.sent(7_200_000)).map(({ data }) => data.uid)).toEqual(Array(expected).fill(a.uid));
  });

  test("by force gets an event for its child, although its finalizer had a former name", async () => {
    const inventory = seal({ metadata: a }, { finalizer: "example.dev/old", stages: [], children: [], guarded: [] });
    const parent = queue("a", {
      finalizers: ["example.dev/old"],
      annotations: { "unmoor.dev/inventory.queue": inventory },
    });
    const rig = await settled({ queues: [parent], configMaps: [marked("left", a)] });
    rig.remove(QUEUE, parent);
    expect(await rig.woken()).toEqual(["a"]);
  });

  test("gets no event for a held child whose deletion is merely seen late", async () => {
    const child = marked("child", a, { held: true });
    const rig = await settled({ configMaps: [child] });
    rig.remove(QUEUE, a);
    await rig.sent(100);
    rig.remove(CONFIG_MAP, child);
    expect(await rig.sent()).toEqual([]);
  });

  test("is found at start-up, and asked about until that succeeds", async () => {
    const answers = [{ type: EventType.reconcileFailed }];
    const rig = dispatcherRig({ configMaps: [marked("left", a, { held: true })], answer: () => answers.pop() });
    expect(await rig.woken(7_200_000)).toEqual(["a", "a"]);
  });

  test("takes turns with the object that has replaced it", async () => {
    const rig = await settled({ configMaps: [marked("left", a, { held: true })] });
    rig.answer = () => new Promise((resolve) => setTimeout(resolve, 10_000));
    rig.list(QUEUE, [queue("a", { uid: "second" }), b]);
    expect((await rig.sent(9_000)).map(({ data }) => data.uid)).toEqual(["second"]);
    expect((await rig.sent()).map(({ data }) => data.uid)).toEqual([a.uid]);
  });
});
