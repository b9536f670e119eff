import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { isLabelKey } from "../kube/selector.ts";
import {
  annotatedConditions,
  inventoryOf,
  managerOf,
  markKey,
  marksOn,
  progressOf,
  recordKey,
  seal,
  witnessFor,
} from "./index.ts";

const seeded = { seed: 11, numRuns: 200 };
const uid = "0b9e1c52-7d34-4f6a-9c1e-5a2f8d7e6b43";
const parent = { apiVersion: "example.dev/v1", kind: "Queue", namespace: "shop", name: "orders", uid };
const marker = { function: "queue", parent };
const holder = (annotations, owner = uid) => ({ metadata: { uid: owner, annotations } });

// These texts are in people's clusters. They must open in every later release, so they are never edited.
describe("version 1", () => {
  const annotations = {
    "unmoor.dev/inventory.queue":
      '{"children":[{"apiVersion":"apps/v1","kind":"StatefulSet","name":"orders","namespace":"shop","stage":"broker"}],"finalizer":"unmoor.dev/queue","guarded":[{"apiVersion":"v1","kind":"Secret","name":"billing","namespace":"shop","need":"credentials"}],"stages":[{"name":"broker"},{"members":[{"group":"","kind":"PersistentVolumeClaim","selector":{"matchLabels":{"queue":"orders"}}}],"name":"volumes"},{"cleanup":true,"name":"account"}],"sum":"58805436","v":1}',
    "unmoor.dev/teardown.queue":
      '{"done":["account"],"sum":"243cacb6","v":1,"waiting":{"since":"2030-01-01T12:00:00Z","stage":"broker"}}',
    "unmoor.dev/conditions.queue": '{"v":1,"conditions":[{"type":"Stalled","status":"True","reason":"HotLoop"}]}',
  };

  it("of a parent's records opens whole", () => {
    expect(inventoryOf(holder(annotations), "queue")).toEqual({
      finalizer: "unmoor.dev/queue",
      stages: [
        { name: "broker" },
        {
          name: "volumes",
          members: [{ group: "", kind: "PersistentVolumeClaim", selector: { matchLabels: { queue: "orders" } } }],
        },
        { name: "account", cleanup: true },
      ],
      children: [{ apiVersion: "apps/v1", kind: "StatefulSet", namespace: "shop", name: "orders", stage: "broker" }],
      guarded: [{ apiVersion: "v1", kind: "Secret", namespace: "shop", name: "billing", need: "credentials" }],
    });
    expect(progressOf(holder(annotations), "queue")).toEqual({
      done: ["account"],
      waiting: { stage: "broker", since: "2030-01-01T12:00:00Z" },
    });
    expect(annotatedConditions(holder(annotations), "queue")).toEqual([
      { type: "Stalled", status: "True", reason: "HotLoop" },
    ]);
  });

  it("of a mark opens whole, and counts only with its label", () => {
    const key = `unmoor.dev/queue.${uid}`;
    const mark = { v: 1, ...marker, child: true, witness: true, held: true, applied: "0123456789abcdef" };
    const annotations = { [key]: JSON.stringify(mark) };
    expect(marksOn({ labels: { [key]: "broker" }, annotations })).toEqual([mark]);
    expect([marksOn({ annotations }), marksOn({ labels: { [key]: "broker" } })]).toEqual([[], []]);
  });

  it("of the derived names stays the same", () => {
    expect([managerOf(marker), witnessFor(marker).metadata.name]).toEqual([
      "unmoor-51d2b72ad9",
      "orders-unmoor-5d4aa8",
    ]);
  });

  it("does not open on an object that it was copied to", () => {
    expect(inventoryOf(holder(annotations, "another-uid"), "queue")).toBeUndefined();
    expect(progressOf(holder(annotations, "another-uid"), "queue")).toEqual({});
  });
});

describe("an inventory", () => {
  const name = fc.stringMatching(/^[a-z][a-z0-9.:-]{0,40}$/);
  const entry = fc.record({
    apiVersion: fc.constant("v1"),
    kind: fc.constant("Secret"),
    name,
    stage: fc.option(name, { nil: undefined }),
  });
  const inventory = fc.record({
    stages: fc.array(fc.record({ name })),
    children: fc.array(entry),
    guarded: fc.array(entry),
  });
  const open = (text) => inventoryOf(holder({ [recordKey("inventory", "queue")]: text }), "queue");

  it("opens as it was sealed, and after an edit either so or not at all", () => {
    fc.assert(
      fc.property(inventory, fc.nat(), fc.string({ maxLength: 3 }), (record, position, insert) => {
        const text = seal(holder({}), record);
        expect(open(text)).toEqual(record);
        const at = position % text.length;
        expect(open(text.slice(0, at) + insert + text.slice(at + 1)) ?? record).toEqual(record);
      }),
      seeded,
    );
  });

  it("is never made of other text", () => {
    fc.assert(
      fc.property(fc.oneof(fc.string(), fc.json()), (text) => {
        expect(open(text)).toBeUndefined();
      }),
      seeded,
    );
  });

  it("and a mark have valid keys whatever the function's name", () => {
    fc.assert(
      fc.property(fc.stringMatching(/^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/, { size: "max" }), (name) => {
        expect([markKey({ function: name, parent }), recordKey("conditions", name)].every(isLabelKey)).toBe(true);
      }),
      seeded,
    );
  });
});
