import { expect, test } from "vitest";
import { findDisorder } from "./order.ts";

const ref = (name: string) => ({ apiVersion: "v1", kind: "Thing", name, uid: name });

test.for([
  ["one after the other", { a: [1, 2], pod: [1, 2], b: [3, 4] }, {}, undefined],
  ["begun while the earlier lingers", { a: [1, 4], pod: [1, 2], b: [3, 5] }, {}, "while Thing a of stage first"],
  ["begun while the earlier's Pod lingers", { a: [1, 2], pod: [1, 4], b: [3, 5] }, {}, "while Thing pod of"],
  ["the same in a terminating namespace", { a: [1, 2], pod: [1, 4], b: [3, 5] }, { withPods: false }, undefined],
  ["the earlier never went", { a: [], pod: [1, 2], b: [3, 4] }, {}, "while Thing a of"],
  ["the earlier stays as an input", { a: [1, 9], pod: [1, 2], b: [3, 4] }, { needed: true }, undefined],
  ["the later is only awaited", { a: [3, 4], pod: [3, 4], b: [1, 2] }, { paced: false }, undefined],
])("order: %s", ([, times, { withPods = true, needed = false, paced = true }, message]) => {
  const history = { of: (uid) => ({ began: times[uid][0], gone: times[uid][1] }) };
  const steps = [
    { name: "first", members: [{ ref: ref("a"), paced: true, needed, pods: [ref("pod")] }] },
    { name: "second", members: [{ ref: ref("b"), paced }] },
  ];
  expect(findDisorder(history, steps, withPods)).toEqual(message && expect.stringContaining(message));
});
