import { expect, test } from "vitest";
import { checkOrder, endingInAudit } from "./order.ts";

const member = (name) => ({ apiVersion: "example.dev/v1", kind: "Part", plural: "parts", namespace: "shop", name });
const stages = [
  { name: "workers", members: [member("a"), member("b")] },
  { name: "network", members: [member("c")] },
];

function check(...requests) {
  const entries = requests.map((request, sequence) => {
    const [verb, name, code = 200, namespace = "shop"] = request.split(" ");
    return { sequence, verb, name, code: Number(code), namespace, group: "example.dev", resource: "parts" };
  });
  return checkOrder(stages, (one) => endingInAudit(entries, one));
}

test("a stage that starts after the last finalizer of the one before is in order", () => {
  expect(check("delete a", "delete b", "patch a", "delete c", "get a")).toEqual([
    { name: "workers", count: 2, firstDeleted: 0, lastGone: 2 },
    { name: "network", count: 1, firstDeleted: 3, lastGone: 3 },
  ]);
});

test("a delete that was only accepted does not count as gone", () => {
  expect(() => check("delete a", "delete b", "delete c", "patch a")).toThrow("out of order: network");
});

test("refused deletes and those in other namespaces do not count", () => {
  expect(check("delete c 403", "delete c 200 other", "delete a", "delete b", "delete c")).toHaveLength(2);
});

test("an object that nobody deleted fails the check, as does an empty stage", () => {
  expect(() => check("delete a", "patch b", "delete c")).toThrow("no record of the deletion of Part shop/b");
  expect(() => checkOrder([{ name: "workers", members: [] }], () => ({}))).toThrow("had no objects");
});
