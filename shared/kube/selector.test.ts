import fc from "fast-check";
import { expect, test } from "vitest";
import { formatSelector, isEmptySelector, isLabelKey, isLabelValue, matchesSelector } from "./selector.ts";

const on = (operator, ...values) => ({ matchExpressions: [{ key: "a", operator, values }] });
const objects = { none: undefined, x: { a: "x" }, y: { a: "y", b: "" } };

test.for([
  ["", {}, "none x y"],
  ["a=y,b=", { matchLabels: { a: "y", b: "" } }, "y"],
  ["a", on("Exists"), "x y"],
  ["!a", on("DoesNotExist"), "none"],
  ["a in (x,z)", on("In", "x", "z"), "x"],
  ["a!=x", on("NotIn", "x"), "none y"],
  ["a notin (x,y)", on("NotIn", "x", "y"), "none"],
  ["constructor", { matchExpressions: [{ key: "constructor", operator: "Exists" }] }, ""],
])("the selector %j is written and matched as in Kubernetes", ([text, selector, matched]) => {
  expect(formatSelector(selector)).toBe(text);
  expect(isEmptySelector(selector)).toBe(text === "");
  expect(
    Object.keys(objects)
      .filter((name) => matchesSelector(selector, objects[name]))
      .join(" "),
  ).toBe(matched);
});

test.for([
  ["cannot be a value", { matchLabels: { a: "x,b" } }],
  ["cannot be a value", { matchLabels: { a: undefined } }],
  ["cannot be a label key", { matchLabels: { "!a": "x" } }],
  ["needs at least one value", on("In")],
])("a selector is refused with the words %j", ([words, selector]) => {
  expect(() => formatSelector(selector)).toThrow(words);
});

test("a mistaken selector never matches everything", () => {
  expect(() => matchesSelector({ app: "shop" }, {})).toThrow("labels go under matchLabels");
  expect(() => matchesSelector(on("in", "x"), {})).toThrow("not a selector operator");
});

test("keys follow the API server's rules", () => {
  const good = ["a", "A_b.c-d", "example.dev/a", `${"p".repeat(253)}/${"n".repeat(63)}`];
  const bad = ["", "/a", "a/", "a/b/c", "A/b", "a..b/c", "a.-b/c", "-a", "a\n", "n".repeat(64), `${"p".repeat(254)}/a`];
  expect([...good, ...bad].filter(isLabelKey)).toEqual(good);
});

test("no text becomes selector syntax", () => {
  const text = fc.string({ unit: fc.constantFrom(..."aaab1.-/,=!() \n"), maxLength: 5 });
  const property = fc.property(text, text, (key, value) => {
    const format = () => formatSelector({ matchLabels: { [key]: value } });
    if (isLabelKey(key) && isLabelValue(value)) expect(format().split(/[,=!()\s]/)).toEqual([key, value]);
    else expect(format).toThrow("cannot be");
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
