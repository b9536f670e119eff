import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { silentLogger as log } from "../../shared/log.ts";
import { folderWith, listen } from "../../test/support/loopback.ts";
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

test("the handlers leave the global Request and Response alone", async () => {
  const cluster = { server: `http://127.0.0.1:${(await listen(createServer())).port}` };
  const config = { contexts: [{ name: "a", context: { cluster: "a" } }], clusters: [{ name: "a", cluster }] };
  const options = { log, context: "a", kubeconfig: join(folderWith({ config: JSON.stringify(config) }), "config") };
  const before = [Request, Response];
  const response = await createHandler("cluster", options)(new Request("http://127.0.0.1/healthz"));
  const { statusCode } = await createLambda("cluster", options)({ httpMethod: "GET", path: "/healthz", headers: {} });
  expect([response.status, statusCode, Request, Response]).toEqual([200, 200, ...before]);
});

test("a Lambda event that is no HTTP request fails the invocation", async () => {
  await expect(createLambda("cluster", { log })({ Records: [] })).rejects.toThrow("no HTTP event");
});
