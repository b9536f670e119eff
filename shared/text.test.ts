import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { describeIssues, messageOf, printable, summarize, truncate } from "./text.ts";

test("whatever is thrown has a message", () => {
  const thrown = [new Error("a"), "b", null, new AggregateError([new Error("c"), "d"])];
  expect(thrown.map(messageOf)).toEqual(["a", "b", "null", "c; d"]);
});

test("truncated text fits, and no character is cut in half", () => {
  const property = fc.property(fc.string({ unit: "binary" }), fc.integer({ min: 1, max: 12 }), (text, length) => {
    const short = truncate(text, length);
    expect(short.length).toBeLessThanOrEqual(length);
    expect(short).not.toMatch(/\p{Cs}/u);
    expect(short === text).toBe(text.length <= length);
  });
  fc.assert(property, { seed: 1 });
});

test("control and direction characters are escaped, and other text is left alone", () => {
  expect(printable("\u001b[2J\n\u009b\u202e")).toBe("\\u001b[2J\\u000a\\u009b\\u202e");
  expect(printable("né 船 ⚓")).toBe("né 船 ⚓");
});

test("a long list is cut short with a count", () => {
  expect([2, 3].map((most) => summarize(["a", "b", "c"], most))).toEqual(["a, b and 1 more", "a, b, c"]);
});

test("each field at fault is named", () => {
  const { error } = z
    .object({ ports: z.array(z.object({ name: z.string() })), size: z.int() })
    .safeParse({ ports: [{}] });
  expect(describeIssues(error, ["spec"])).toMatch(/^spec\.ports\[0\]\.name: .+; spec\.size: .+$/);
});
