import { expect, test } from "vitest";
import { parseSelector } from "./selector-syntax.ts";

const labels = { tier: "web", "example.com/size": "12", blank: "", in: "in" };

test.for([
  ["tier=web", true],
  [" tier == web ", true],
  ["tier!=web", false],
  ["zone!=a", true],
  ["tier in (db, web),!zone", true],
  ["tier notin(db,web)", false],
  ["zone notin (a)", true],
  ["tier,zone", false],
  ["blank=,tier", true],
  ["blank in ()", true],
  ["in in (in)", true],
  ["example.com/size>9", true],
  ["example.com/size<12", false],
  ["tier>1", false],
  ["constructor", false],
])("the selector %j gives %s", ([text, expected]) => {
  expect(parseSelector(text).matches(labels)).toBe(expected);
});

test.for([" ", "a=b,", "a=b c", "a b", "a in b", "a in (b", "a=(b,c)", "!a=b", "=b", "a/b/c", "a>x", "a in (b),,c"])(
  "%j is refused",
  (text) => {
    expect(() => parseSelector(text)).toThrow(/cannot be|is not a selector's term|whole number/);
  },
);
