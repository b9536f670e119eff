import { expect, test } from "vitest";
import { seal } from "../../shared/stored/index.ts";
import { functionsManaging, guardsOn, Snapshot } from "./index.ts";

const uid = "00000000-0000-4000-8000-000000000001";
const UPSTREAM = "queue.example.com";
const known = { name: "queue", finalizer: UPSTREAM, resource: { group: "example.com", kind: "Queue" } };

function queue(finalizers, { inventory = undefined, setBy = "upstream" } = {}) {
  const fields = Object.fromEntries(finalizers.map((name) => [`v:"${name}"`, {}]));
  const metadata = { name: "q", uid, resourceVersion: "5", finalizers };
  const text =
    typeof inventory === "object"
      ? seal({ metadata }, { stages: [], children: [], guarded: [], ...inventory })
      : inventory;
  const annotations = text && { "unmoor.dev/inventory.queue": text };
  const managedFields = [{ manager: setBy, fieldsV1: { "f:metadata": { "f:finalizers": fields } } }];
  return { apiVersion: "example.com/v1", kind: "Queue", metadata: { ...metadata, annotations, managedFields } };
}

test.each([
  ["our own name is ours, whoever set it", queue(["unmoor.dev/other", "a.example/b"]), [], ["unmoor.dev/other"]],
  ["a derived function's is ours, whoever set it", queue(["unmoor.dev/plan.a.b"]), [], ["unmoor.dev/plan.a.b"]],
  ["an upstream name on an object that we never touched is not ours", queue([UPSTREAM]), [known], []],
  ["the inventory's is ours", queue([UPSTREAM, "a.example/b"], { inventory: { finalizer: UPSTREAM } }), [], [UPSTREAM]],
  ["an upstream name that came after a release is not ours", queue([UPSTREAM], { inventory: {} }), [known], []],
  [
    "an unusable inventory still shows that the function manages it",
    queue([UPSTREAM], { inventory: "{" }),
    [known],
    [UPSTREAM],
  ],
  [
    "an edited inventory counts for nothing",
    queue([UPSTREAM], { inventory: `{"v":1,"finalizer":"${UPSTREAM}"}` }),
    [],
    [],
  ],
  ["one that we set is ours, with no inventory or code", queue([UPSTREAM], { setBy: "unmoor" }), [], [UPSTREAM]],
  ["a need's finalizer is the other parent's", queue([`unmoor.dev/queue.${uid}`], { setBy: "unmoor" }), [known], []],
])("of a parent's finalizers, %s", (_name, object, functions, expected) => {
  expect(functionsManaging(object, functions).flatMap((fn) => fn.finalizers)).toEqual(expected);
});

test("a hold whose mark was erased counts on its own kind, and not where its labels have spread", () => {
  const labels = { "unmoor.dev/hold": "services", [`unmoor.dev/queue.${uid}`]: "broker" };
  const object = { apiVersion: "v1", kind: "Service", metadata: { name: "q", uid: "2", resourceVersion: "5", labels } };
  const resources = [
    { group: "", kind: "Service", plural: "services" },
    { group: "", kind: "Endpoints", plural: "endpoints" },
  ];
  const snapshot = new Snapshot(undefined, { resources, failedGroups: [] });
  expect(guardsOn(snapshot, object)).toMatchObject([{ hold: true, marker: { function: "queue", parent: { uid } } }]);
  expect(guardsOn(snapshot, { ...object, kind: "Endpoints" })).toEqual([]);
});
