import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { compileCel } from "./index.ts";

/** For each name that the manual lists, an expression that is true wherever that name works. */
const EXAMPLES = {
  has: "cel.bind(m, {'a': 1}, has(m.a))",
  all: "[1].all(n, n == 1)",
  exists: "[1].exists(n, n == 1)",
  exists_one: "[1, 2].exists_one(n, n == 1)",
  map: "[1].map(n, n + 1) == [2]",
  filter: "[1, 2].filter(n, n > 1) == [2]",
  size: "size('ab') == 2 && [1].size() == 1",
  contains: "'abc'.contains('b')",
  startsWith: "'abc'.startsWith('a')",
  endsWith: "'abc'.endsWith('c')",
  "text.matches(pattern)": "'abc'.matches('^a')",
  "matches(text, pattern)": "matches('abc', '^a')",
  duration: "duration('1h') > duration('1m')",
  timestamp: "timestamp('2026-01-01T00:00:00Z').getFullYear() == 2026",
  "string(timestamp)": "string(timestamp('2026-01-01T00:00:00Z')) == '2026-01-01T00:00:00Z'",
  "string(duration)": "string(duration('1s')) == '1s'",
  "int(timestamp)": "int(timestamp('1970-01-01T00:00:01Z')) == 1",
  indexOf: "'aba'.indexOf('a') == 0",
  lastIndexOf: "'aba'.lastIndexOf('a') == 2",
  lowerAscii: "'A'.lowerAscii() == 'a'",
  upperAscii: "'a'.upperAscii() == 'A'",
  split: "'a,b'.split(',') == ['a', 'b']",
  join: "['a', 'b'].join(',') == 'a,b'",
  substring: "'abc'.substring(1, 2) == 'b'",
  trim: "' a '.trim() == 'a'",
  charAt: "'abc'.charAt(1) == 'b'",
  replace: "'abc'.replace('b', '') == 'ac'",
  format: "'%d'.format([1]) == '1'",
  "strings.quote": `strings.quote('a') == '"a"'`,
  find: "'a1'.find('[0-9]') == '1'",
  findAll: "'a1'.findAll('[0-9]') == ['1']",
  ".?field": "{'a': 1}.?a.hasValue()",
  "[?key]": "{'a': 1}[?'a'].hasValue()",
  "optional.of": "optional.of(1).hasValue()",
  "optional.none": "!optional.none().hasValue()",
  hasValue: "optional.of(1).hasValue()",
  value: "optional.of(1).value() == 1",
  or: "optional.none().or(optional.of(1)).hasValue()",
  orValue: "optional.none().orValue(1) == 1",
  "optional.ofNonZeroValue": "optional.ofNonZeroValue(1).hasValue()",
  "optional.unwrap": "optional.unwrap([optional.of(1)]) == [1]",
  optMap: "optional.of(1).optMap(n, n + 1).value() == 2",
  optFlatMap: "optional.of(1).optFlatMap(n, optional.of(n)).value() == 1",
  "[?item]": "[?optional.of(1)] == [1]",
  "{?key: value}": "{?'a': optional.of(1)} == {'a': 1}",
  first: "[1, 2].first().value() == 1",
  last: "[1, 2].last().value() == 2",
  isSorted: "[1, 2].isSorted()",
  sum: "[1, 2].sum() == 3",
  min: "[1, 2].min() == 1",
  max: "[1, 2].max() == 2",
  "list.indexOf": "[1, 1].indexOf(1) == 0",
  "list.lastIndexOf": "[1, 1].lastIndexOf(1) == 1",
  slice: "[1, 2].slice(0, 1) == [1]",
  flatten: "[[1], [2]].flatten() == [1, 2]",
  distinct: "[1, 1].distinct() == [1]",
  reverse: "[1, 2].reverse() == [2, 1]",
  sort: "[2, 1].sort() == [1, 2]",
  sortBy: "[1, 2].sortBy(n, -n) == [2, 1]",
  "lists.range": "lists.range(2) == [0, 1]",
  "sets.contains": "sets.contains([1, 2], [1])",
  "sets.equivalent": "sets.equivalent([1], [1, 1])",
  "sets.intersects": "sets.intersects([1], [1, 2])",
  "all(k, v, …)": "[0].all(k, v, k == v)",
  "exists(k, v, …)": "[0].exists(k, v, k == v)",
  existsOne: "[0].existsOne(k, v, k == v)",
  transformList: "[1].transformList(k, v, k) == [0]",
  transformMap: "{'a': 1}.transformMap(k, v, v + 1) == {'a': 2}",
  transformMapEntry: "{'a': 'b'}.transformMapEntry(k, v, {v: k}) == {'b': 'a'}",
  url: "url('https://example.com/').getHost() == 'example.com'",
  isURL: "isURL('https://example.com/')",
  ip: "ip('192.0.2.1').family() == 4",
  isIP: "isIP('192.0.2.1')",
  cidr: "cidr('192.0.2.0/24').prefixLength() == 24",
  isCIDR: "isCIDR('192.0.2.0/24')",
  quantity: "quantity('1k').asInteger() == 1000",
  isQuantity: "isQuantity('1k')",
  semver: "semver('1.2.3').major() == 1",
  isSemver: "isSemver('1.2.3')",
  "format.named": "format.named('dns1123Label').hasValue()",
  "format.dns1123Label": "!format.dns1123Label().validate('a').hasValue()",
  authorizer: "authorizer.path('/healthz').check('get').allowed()",
  "jsonpatch.escapeKey": "jsonpatch.escapeKey('a/b') == 'a~1b'",
};

const manual = readFileSync("docs/teardown-policy.md", "utf8");
const rows = manual.match(/^\| Library \| Works \| Missing \|\n.*?\n\n/ms)[0].split("\n");
const namesIn = (column) =>
  rows.flatMap((row) => row.split("|")[column]?.match(/`[^`]+`/g) ?? []).map((name) => name.slice(1, -1));
const [working, missing] = [namesIn(2), namesIn(3)];

test("the manual lists each example once", () => {
  expect([...working, ...missing].sort()).toEqual(Object.keys(EXAMPLES).sort());
});

test.for(working)("%s works, as the manual says", async (name) => {
  expect((await compileCel(EXAMPLES[name], []))({})).toBe(true);
});

test.for(missing)("%s is missing, as the manual says", async (name) => {
  await expect(compileCel(EXAMPLES[name], [])).rejects.toThrow(
    /no matching overload|Unknown variable|Unexpected token: QUESTION/,
  );
});

test.for(["indexOf", "lastIndexOf"])(
  "%s on a variable's list compiles, and fails when it is evaluated",
  async (name) => {
    const expression = await compileCel(`object.ports.${name}(80)`, ["object"]);
    expect(() => expression({ object: { ports: [80] } })).toThrow("no matching overload");
  },
);
