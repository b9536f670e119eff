import { expect, test } from "vitest";
import { compileCel } from "./index.ts";

const object = {
  metadata: { name: "shop", labels: { app: "web", constructor: "x" } },
  spec: { replicas: 3, ratio: 0.5, ports: [80, 443], password: "hunter2" },
  many: Array.from({ length: 1000 }, (_, index) => index),
  text: "a".repeat(20_000),
};
const run = async (source, options?) => (await compileCel(source, ["object"]))({ object }, options);

test.for([
  ["object.metadata.name + '-db'", "shop-db"],
  ["object.spec.replicas + 1", 4],
  ["-object.spec.ratio * 1e-12", -5e-13],
  ["(1 + 2) * 3 - (4 - 1)", 6],
  ["has(object.spec.replicas) && !has(object.status)", true],
  ["object.?status.?phase.orValue('none')", "none"],
  ["object.metadata.labels[?'tier'].orValue(object.metadata.labels['app'])", "web"],
  ["object.?status", null],
  ["'app' in object.metadata.labels ? {'a': [1]} : {}", { a: [1] }],
  ["object.metadata.labels", object.metadata.labels],
  ["object.spec.ports.filter(p, p > 100).map(p, string(p)).join(',')", "443"],
  ["object.spec.ports.exists(p, p == 80) && object.many.all(n, n >= 0)", true],
  ["cel.bind(n, object.metadata.name, n + n)", "shopshop"],
  ["object.metadata.name.matches('^(?i)SH.p$')", true],
  ["duration('1h') > duration('1m') && timestamp('2026-01-01T00:00:00Z').getHours('UTC') == 0", true],
  ["object.nothing || true", true],
  ["'a\"b\\n'", 'a"b\n'],
])("%s gives its value", async ([source, value]) => {
  expect(await run(source)).toEqual(value);
});

test.for([
  ["object.", /Expected/],
  ["objekt.metadata", /Unknown variable: objekt/],
  ["metered(1)", /metered/],
  ["1 + 'a'", /no such overload/],
  [`'${"a".repeat(3000)}'`, /at most 2048/],
])("a faulty expression is refused when it is compiled: %#", async ([source, error]) => {
  await expect(compileCel(source, ["object"])).rejects.toThrow(error);
});

test.for([
  "object.many.all(a, object.many.all(b, object.many.all(c, true)))",
  "object.many.exists(a, object.many.exists(b, object.many.exists(c, false))) || true",
  "cel.bind(optional, object.many, optional.all(a, optional.all(b, optional.all(c, true))))",
  "object.many.map(n, object.text + object.text).size()",
  "object.text.split('').join(object.text)",
  "object.text.matches('(a?){900}b')",
  "duration(object.text)",
])("%s stops at the cost limit", async (source) => {
  await expect(run(source)).rejects.toThrow("cost limit");
});

test.for([
  ["b'a'", "string(b'a')", "a"],
  ["1u", "string(1u)", "1"],
  ["duration('1h')", "duration('1h').getSeconds()", 3600],
  ["timestamp('2026-01-01T00:00:00Z')", "timestamp('2026-01-01T00:00:00Z').getFullYear()", 2026],
])("%s has no JSON form, and the advice to write %s works", async ([source, advised, value]) => {
  await expect(run(source)).rejects.toThrow(/string\(\) on bytes or a uint.*getter on a timestamp or a duration/);
  expect(await run(advised)).toBe(value);
});

test("a pattern that backtracking would never finish is answered", async () => {
  expect(await run("(object.text.substring(0, 200) + '!').matches('^(a+)+$')")).toBe(false);
});

test("a confidential evaluation keeps values out of its errors", async () => {
  const source = "object.metadata[object.spec.password]";
  await expect(run(source)).rejects.toThrow("hunter2");
  await expect(run(source, { confidential: true })).rejects.toThrow(
    /^no such key \(the details could reveal a Secret\)$/,
  );
});
