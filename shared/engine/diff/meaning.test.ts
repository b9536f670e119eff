import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { mergePatch } from "../../json.ts";
import { differences, patchBetween, sameMeaning } from "./meaning.ts";

const seeded = { seed: 7, numRuns: 300 };

describe("sameMeaning", () => {
  it.each([
    ["1000m", "1", true],
    ["1024Mi", "1Gi", true],
    ["0.5", "500m", true],
    ["1.5Gi", "1536Mi", true],
    ["1e3", "1k", true],
    ["1E", "1e18", true],
    [2, "2000m", true],
    ["0", "0Gi", true],
    ["1G", "1Gi", false],
    ["1m", "1M", false],
    ["-1", "1", false],
    ["9007199254740993", "9007199254740992", false],
  ])("takes the quantities %s and %s for the same: %s", (a, b, same) => {
    expect(sameMeaning({ limits: { cpu: a } }, { limits: { cpu: b } })).toBe(same);
  });

  it.each([
    ["2030-01-01T12:00:00Z", "2030-01-01T12:00:00.000Z", true],
    ["2030-01-01T12:00:00Z", "2030-01-01T13:00:00+01:00", true],
    ["2030-01-01T12:00:00.000001Z", "2030-01-01T12:00:00Z", false],
    [null, undefined, true],
  ])("takes the instants %s and %s for the same: %s", (a, b, same) => {
    expect(sameMeaning({ status: { seen: a } }, { status: { seen: b } })).toBe(same);
  });

  it.each([
    [{ data: { startTime: "2030-01-01T12:00:00Z" } }, { data: { startTime: "2030-01-01T12:00:00.000Z" } }],
    [{ metadata: { annotations: { sizeLimit: "1Gi" } } }, { metadata: { annotations: { sizeLimit: "1024Mi" } } }],
    [{ spec: { version: "1.0" } }, { spec: { version: "1" } }],
    [{ spec: { list: [1, 2] } }, { spec: { list: [2, 1] } }],
  ])("leaves text as text, and order as order: %j", (a, b) => {
    expect(sameMeaning(a, b)).toBe(false);
  });

  it("agrees with arithmetic on quantities", () => {
    const amount = fc.integer({ min: 0, max: 5000 });
    fc.assert(
      fc.property(amount, amount, (a, b) => {
        expect(sameMeaning({ sizeLimit: `${a}Gi` }, { sizeLimit: `${a * 1024}Mi` })).toBe(true);
        expect(sameMeaning({ sizeLimit: `${a}m` }, { sizeLimit: String(b / 1000) })).toBe(a === b);
      }),
      seeded,
    );
  });
});

describe("patchBetween", () => {
  const key = fc.constantFrom("a", "b", "c", "constructor");
  const { object } = fc.letrec((tie) => ({
    object: fc.dictionary(key, tie("value"), { maxKeys: 3 }),
    value: fc.oneof({ maxDepth: 3 }, fc.nat(2), fc.boolean(), fc.array(fc.nat(2), { maxLength: 2 }), tie("object")),
  }));

  it("leads from one value to the other, and is absent only when they mean the same", () => {
    fc.assert(
      fc.property(object, object, (before, after) => {
        const patch = patchBetween(before, after);
        expect(patch === undefined).toBe(sameMeaning(before, after));
        expect(sameMeaning(mergePatch(before, patch ?? {}), after)).toBe(true);
      }),
      seeded,
    );
  });
});

describe("differences", () => {
  const [a, b] = [{ name: "a" }, { name: "b" }];
  it.each([
    ["a default", { spec: { a: 1 } }, { spec: { a: 1, b: 2 } }, []],
    ["a zero that the server left out", { stdin: false, args: [] }, {}, []],
    ["an injected item", { containers: [a] }, { containers: [b, a] }, []],
    ["a changed value", { list: [{ port: 80 }] }, { list: [{ port: 81 }] }, [{ field: "list[0].port" }]],
    ["a missing item", { env: [a, b] }, { env: [a] }, [{ field: "env" }]],
    ["another order", { env: [a, b] }, { env: [b, a] }, [{ field: "env", reordered: true }]],
  ])("judges %s", (_name, wanted, live, expected) => {
    expect(differences(wanted, live)).toEqual(expected);
  });
});
