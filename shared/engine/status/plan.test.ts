import { describe, expect, it } from "vitest";
import { z } from "zod";
import { conditionsAnnotation } from "../../stored/index.ts";
import { withOwnFields } from "./plan.ts";
import { conditionsFor, mergeConditions } from "./plan-conditions.ts";
import { asStored, keepsConditions } from "./schema.ts";

const now = new Date("2030-01-01T12:00:00.500Z");
const error = { reason: "ReconcileError", message: "boom" };

describe("the engine's conditions", () => {
  it.each([
    ["a good pass", {}, { reconciled: true }, ["Ready=True/Reconciled"]],
    ["an error", {}, { problems: [error] }, ["Ready=False/ReconcileError"]],
    [
      "an error without Ready",
      { conditions: { ready: false } },
      { problems: [error] },
      ["Stalled=True/ReconcileError"],
    ],
    [
      "a problem for a person",
      {},
      { problems: [{ reason: "InvalidSpec", message: "" }] },
      ["Stalled=True/InvalidSpec", "Ready=False/InvalidSpec"],
    ],
    [
      "the function's own Ready",
      {},
      { reconciled: true, conditions: [{ type: "Ready", status: "False", reason: "Starting" }] },
      ["Ready=False/Starting"],
    ],
    ["a pause", { paused: () => "" }, { paused: "asked to" }, ["Paused=True/Paused"]],
    [
      "a skipped object",
      { paused: () => "" },
      { skipped: true, unsupported: [{ field: "a", message: "b" }] },
      ["Unsupported=True/UnsupportedField"],
    ],
  ])("for %s", (_name, fn, report, expected) => {
    const conditions = mergeConditions([], conditionsFor(fn, report, undefined), { now });
    expect(conditions.map(({ type, status, reason }) => `${type}=${status}/${reason}`)).toEqual(expected);
  });

  const old = {
    type: "Ready",
    status: "False",
    reason: "A",
    message: "id 12345678 got 500",
    lastTransitionTime: "then",
  };
  it.each([
    [{ message: "id 87654321 got 500" }, true, {}],
    [{ message: "id 87654321 got 500" }, false, { message: "id 87654321 got 500" }],
    [{ message: "id 87654321 got 403" }, true, { message: "id 87654321 got 403" }],
    [{ reason: "B" }, false, { reason: "B" }],
    [{ status: "True" }, false, { status: "True", lastTransitionTime: "2030-01-01T12:00:00Z" }],
  ])("change only with their meaning: %j", (change, failing, expected) => {
    const changes = new Map([["Ready", { ...old, ...change }]]);
    expect(mergeConditions([old], changes, { now, failing })).toEqual([{ ...old, ...expected }]);
  });

  it("need no annotation while all is well", () => {
    expect(conditionsAnnotation([{ type: "Ready", status: "True" }])).toBeUndefined();
    expect(conditionsAnnotation([old])).toContain("got 500");
  });
});

describe("status", () => {
  it("loses the declared fields that the function left out, and keeps all others", () => {
    const schema = z.object({
      a: z.string().optional(),
      deep: z.object({ b: z.string() }).optional(),
      map: z.record(z.string(), z.string()),
    });
    const stored = { a: "1", theirs: "1", deep: { b: "1", theirs: "1" }, map: { old: "1" } };
    expect(withOwnFields(schema, stored, { map: { fresh: "1" } })).toEqual({
      theirs: "1",
      deep: { theirs: "1" },
      map: { fresh: "1" },
    });
  });

  it("is compared as the installed schema would store it", () => {
    const schema = { properties: { list: { items: { properties: { a: {}, b: { default: 2 } } } } } };
    expect(asStored({ list: [{ a: 1, unknown: 1 }], unknown: 1 }, schema)).toEqual({ list: [{ a: 1, b: 2 }] });
  });

  it.each([
    [{ properties: { conditions: { items: { properties: { type: {}, status: {} } } } } }, true],
    [{ "x-kubernetes-preserve-unknown-fields": true }, true],
    [{ properties: { conditions: { items: { properties: { phase: {} } } } } }, false],
    [{ properties: {} }, false],
    [undefined, false],
  ])("has room for conditions in %j: %s", (schema, expected) => {
    expect(keepsConditions(schema, ["conditions"])).toBe(expected);
  });
});
