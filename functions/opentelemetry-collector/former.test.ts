import { expect, test } from "vitest";
import { formerMetadata } from "./former.ts";

const entry = (manager, operation, label) => ({
  manager,
  operation,
  fieldsV1: { "f:metadata": { "f:labels": { [`f:${label}`]: {} } } },
});

test.each([
  ["applied", [entry("unmoor-1", "Apply", "a"), entry("person", "Update", "b")], ["a"]],
  ["made by POST", [entry("person", "Update", "b"), entry("unmoor-1", "Update", "a")], ["a"]],
  ["made by POST and applied since", [entry("unmoor-1", "Update", "a"), entry("unmoor-1", "Apply", "b")], ["b"]],
  ["as another operator left it", [entry("manager", "Update", "a"), entry("unmoor", "Update", "b")], []],
])("the labels that stay on an object that was %s are ours", (_how, managedFields, labels) => {
  const live = { metadata: { labels: { a: "1", b: "2" }, managedFields } };
  expect(Object.keys(formerMetadata(live).labels)).toEqual(labels);
});
