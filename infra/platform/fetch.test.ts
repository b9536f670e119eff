import { expect, test } from "vitest";
import { silentLogger as log } from "../../shared/log.ts";
import { createHandler } from "./fetch.ts";
import { createHandler as createLambda } from "./lambda.ts";

test.each([
  [[], {}, /at least one function/],
  ["fax", {}, /"fax" is neither a built-in function \(cluster, /],
  [[{ name: "plain" }], {}, /nor the result of defineFunction/],
  [["cluster", "cluster"], {}, /two functions are named "cluster"/],
  ["cluster", { allowSender: "a" }, /unknown option "allowSender"/],
  ["cluster", { allowSenders: "a*" }, /must be an array/],
  ["cluster", { allowUnauthenticatedEvents: "false" }, /must be a boolean/],
  ["cluster", { maxRequests: 0 }, /above 0/],
])("a handler of %j with %j is refused at once", (functions, options, cause) => {
  expect(() => createHandler(functions, { log, ...options })).toThrow(cause);
});

test("a Lambda event that is no HTTP request fails the invocation", async () => {
  await expect(createLambda("cluster", { log })({ Records: [] })).rejects.toThrow("no HTTP event");
});
