import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalJson, digest, isRecord, mergePatch, tryParseJson, valueAt } from "./json.ts";

test.for([
  [
    { a: 1, b: 2 },
    { a: null, c: 3 },
    { b: 2, c: 3 },
  ],
  [{ a: { b: 1 } }, { a: { c: { d: null } } }, { a: { b: 1, c: {} } }],
  [{ a: [1, 2] }, { a: [null] }, { a: [null] }],
  [{ a: 1 }, { a: undefined }, { a: 1 }],
  ["text", { a: 1 }, { a: 1 }],
])("%j patched with %j is %j", ([target, patch, result]) => {
  expect(mergePatch(target, patch)).toEqual(result);
});

test("a merge patch changes neither argument, and a second application changes nothing", () => {
  const property = fc.property(fc.jsonValue(), fc.jsonValue(), (target, patch) => {
    const before = JSON.stringify([target, patch]);
    const once = mergePatch(target, patch);
    expect(mergePatch(once, patch)).toEqual(once);
    expect(JSON.stringify([target, patch])).toBe(before);
  });
  fc.assert(property, { seed: 1 });
});

test("__proto__ is a key like any other", () => {
  const text = '{"__proto__":{"a":1}}';
  expect(canonicalJson(mergePatch({}, JSON.parse(text)))).toBe(text);
  expect(valueAt({}, ["__proto__"])).toBeUndefined();
});

test("a digest ignores the order of keys, but not of items", () => {
  const property = fc.property(fc.dictionary(fc.string(), fc.jsonValue()), (value) => {
    expect(digest([Object.fromEntries(Object.entries(value).reverse())])).toBe(digest([value]));
  });
  fc.assert(property, { seed: 1 });
  expect(digest([1, 2])).not.toBe(digest([2, 1]));
});

test("canonical text is what stored digests were made from", () => {
  const sorting = (_key, item) =>
    isRecord(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item;
  const key = fc.oneof(fc.string(), fc.nat(20).map(String), fc.constantFrom("__proto__", "toJSON"));
  const property = fc.property(fc.anything({ key, withDate: true, withSparseArray: true }), (value) => {
    expect(canonicalJson(value)).toBe(JSON.stringify(value, sorting));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("data of another shape gives undefined", () => {
  expect(valueAt({ a: { b: 0 } }, ["a", "b"])).toBe(0);
  for (const a of [null, "text", []]) expect(valueAt({ a }, ["a", "length"])).toBeUndefined();
  expect(["{", undefined, "null"].map(tryParseJson)).toEqual([undefined, undefined, null]);
});
