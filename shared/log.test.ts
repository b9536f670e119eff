import fc from "fast-check";
import { expect, test } from "vitest";
import { createLogger } from "./log.ts";

function capture({ isTTY, ...options } = {}) {
  const lines = [];
  return { lines, log: createLogger({ ...options, stream: { isTTY, write: (line) => lines.push(line) } }) };
}

test("an entry is JSON with its bound fields, and no field replaces its head", () => {
  const { log, lines } = capture();
  log.with({ a: 1 }).warn("it failed", { error: new Error("why"), big: 1n, level: "debug", message: "other" });
  const entry = { time: expect.any(String), level: "warn", message: "it failed", a: 1, error: "why", big: "1" };
  expect(lines.map((line) => JSON.parse(line))).toEqual([entry]);
});

test("entries below the level are dropped", () => {
  const { log, lines } = capture({ level: "warn" });
  for (const level of ["debug", "info", "warn", "error"]) log.with({})[level](level);
  expect(lines.map((line) => JSON.parse(line).message)).toEqual(["warn", "error"]);
});

test("a terminal gets text", () => {
  const { log, lines } = capture({ isTTY: true });
  log.info("done", { name: "a", why: "b c", none: undefined });
  expect(lines[0]).toMatch(/^\d\d:\d\d:\d\d info +done name=a why="b c"\n$/);
});

test("no text gives a terminal a second line or a control character", () => {
  const text = fc.string({ unit: "binary-ascii" });
  const property = fc.property(text, fc.dictionary(text, text), (message, fields) => {
    const { log, lines } = capture({ isTTY: true });
    log.info(message, fields);
    expect(lines.join("")).toMatch(/^\P{Cc}*\n$/u);
  });
  fc.assert(property, { seed: 1 });
});

test.for([false, true])("a field that is circular, throws or is huge spoils only itself (terminal: %s)", (isTTY) => {
  const { log, lines } = capture({ isTTY });
  const circular = {};
  circular.self = circular;
  const fail = () => {
    throw Object.create(null);
  };
  const fields = { circular, odd: { toJSON: fail }, huge: ["x".repeat(2 ** 20)], sound: "kept" };
  log.info("done", Object.defineProperty(fields, "getter", { get: fail, enumerable: true }));
  expect(lines[0].match(/cannot be logged/g)).toHaveLength(3);
  expect(lines[0]).toContain("kept");
  expect(lines[0].length).toBeLessThan(20_000);
});
