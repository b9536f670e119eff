import { expect, test } from "vitest";
import { z } from "zod";
import { defineFunction, type FunctionOptions } from "../definition/function.ts";
import { silentLogger } from "../log.ts";
import { createAdmissionApp } from "./app.ts";

const kind = { group: "example.dev", version: "v1", kind: "Queue" };
const queue = (spec: object, metadata = {}) => ({ metadata: { name: "a", ...metadata }, spec });
const reviewOf = (request: object) =>
  JSON.stringify({
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    request: { uid: "7", kind, ...request },
  });
const deleting = { deletionTimestamp: "2026-01-01T00:00:00Z" };

async function post(body: string, hooks: object = {}, path = "/validate/queue") {
  const refusing: Pick<FunctionOptions, "validate"> = { validate: () => ({ errors: ["no"] }) };
  const resource = { ...kind, spec: z.object({ size: z.int(), name: z.string().optional() }) };
  const fn = defineFunction({ resource, reconcile: () => ({}), ...refusing, ...hooks });
  const response = await createAdmissionApp([fn], { log: silentLogger }).request(path, { method: "POST", body });
  return { code: response.status, ...((await response.json()) as object) };
}

test.each([
  ["a create", false, { operation: "CREATE", object: queue({ size: 1 }) }],
  ["a create that claims to be in deletion", false, { operation: "CREATE", object: queue({ size: 1 }, deleting) }],
  ["a spec change", false, { operation: "UPDATE", object: queue({ size: 2 }), oldObject: queue({ size: 1 }) }],
  [
    "an unchanged invalid spec",
    true,
    { operation: "UPDATE", object: queue({ a: 1, b: 2 }), oldObject: queue({ b: 2, a: 1 }) },
  ],
  [
    "a change during deletion",
    true,
    { operation: "UPDATE", object: queue({}), oldObject: queue({ size: 1 }, deleting) },
  ],
  [
    "a subresource",
    true,
    { operation: "UPDATE", subResource: "scale", object: queue({}), oldObject: queue({ size: 1 }) },
  ],
  ["a delete", true, { operation: "DELETE", object: null, oldObject: queue({}) }],
])("when validate refuses everything, %s is allowed: %s", async (_, allowed, request) => {
  expect(await post(reviewOf(request))).toMatchObject({ code: 200, response: { uid: "7", allowed } });
});

test("every fault that the schema finds is listed", async () => {
  expect(await post(reviewOf({ operation: "CREATE", object: queue({ name: 1 }) }))).toMatchObject({
    response: { status: { message: expect.stringMatching(/^spec.size: .*; spec.name: /) } },
  });
});

test.each([
  ["throws", () => JSON.parse("{")],
  ["rejects", () => Promise.reject(new Error("late"))],
  ["gives the wrong shape", () => ({ error: "no" })],
])("a hook that %s refuses a create, but never a delete", async (_, hook) => {
  const hooks = { validate: hook, warnOnDelete: hook };
  expect(await post(reviewOf({ operation: "CREATE", object: queue({ size: 1 }) }), hooks)).toMatchObject({
    response: { allowed: false, status: { code: 500 } },
  });
  const answer = await post(reviewOf({ operation: "DELETE", oldObject: queue({}) }), hooks);
  expect(answer).toMatchObject({ response: { allowed: true } });
});

test.each([
  ["not JSON", 400, "{"],
  ["not an AdmissionReview v1: apiVersion", 400, "{}"],
  ["request.oldObject", 400, reviewOf({ operation: "UPDATE", object: queue({}) })],
  ["not Pod.", 400, reviewOf({ operation: "CREATE", object: queue({}), kind: { kind: "Pod" } })],
  ["larger than 7 MiB", 413, " ".repeat(7 * 1024 * 1024 + 1)],
])("a bad body is answered with %j and %i", async (message, code, body) => {
  expect(await post(body)).toEqual({ code, message: expect.stringContaining(message) });
});

test("an unknown function is answered with the known ones", async () => {
  expect(await post("{}", {}, "/a/b/validate/stack")).toEqual({
    code: 404,
    message: expect.stringContaining("only: queue"),
  });
});
