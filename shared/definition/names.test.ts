import fc from "fast-check";
import { expect, test } from "vitest";
import { childName } from "./names.ts";

const nameFor = (name, ...rest) => childName({ metadata: { name } }, ...rest);
const names = fc.string({ unit: fc.constantFrom(..."abZ09.-:"), minLength: 1, maxLength: 253, size: "max" });

test("a name that is valid already gets only its suffix", () => {
  expect([nameFor("shop"), nameFor("shop", "web")]).toEqual(["shop", "shop-web"]);
});

test("parents whose names differ slightly get different children", () => {
  const long = "a".repeat(252);
  const parents = [`${long}b`, `${long}c`, "a.b", "a-b", "1a", "x1a", "A", "a"];
  expect(new Set(parents.map((name) => nameFor(name, "web"))).size).toBe(parents.length);
});

test("every parent's name gives a valid Service name within the limit", () => {
  const property = fc.property(names, fc.integer({ min: 14, max: 63 }), (name, limit) => {
    const child = nameFor(name, "web", limit);
    expect(child).toMatch(/^[a-z][a-z0-9-]*-web$/);
    expect(child.length).toBeLessThanOrEqual(limit);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a suffix that leaves no room is refused", () => {
  expect(() => nameFor("shop", "s".repeat(55))).toThrow("leaves no room");
});
