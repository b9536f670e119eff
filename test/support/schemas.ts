import { z } from "zod";

const text = z.string();
const port = z.object({ port: z.int() }).meta({ id: "Port" });
const volume = z.discriminatedUnion("type", [
  z.object({ type: z.literal("disk"), size: z.int(), tier: text.default("cold") }),
  z.object({ type: z.literal("memory"), size: text.optional() }),
]);
const range = z
  .object({ min: z.int().default(1), max: z.int().default(5) })
  .meta({ "x-kubernetes-validations": [{ rule: "self.min <= self.max" }] });
const byName = { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] };

/** A field's schema, values that the API server must store unchanged, and values that it must refuse. */
export const SCHEMAS: Record<string, [z.ZodType, unknown[], unknown[]]> = {
  "a strict object": [z.strictObject({ a: text }), [{ a: "x" }], [{}, { a: "x", b: 1 }]],
  "a loose object": [z.looseObject({ a: text }), [{ a: "x", b: { c: null } }], [{ a: 1 }]],
  "an empty object": [z.object({}), [{}], [{ a: 1 }]],
  "an object with a catch-all": [z.object({ a: z.int() }).catchall(text), [{ a: 1, b: "x" }], [{ a: "x" }]],
  "an unknown value": [z.unknown(), [1, "x", [{ a: 1 }], { b: [] }, null], []],
  "any JSON": [z.json(), [1.5, { a: [true, null] }], []],
  "a record": [z.record(text, z.int()), [{ a: 1 }], [{ a: "x" }]],
  "a record of unknowns": [z.record(text, z.unknown()), [{ a: { b: 1 }, c: null }], ["x"]],
  "a record with fixed keys": [z.record(z.enum(["a", "b"]), text), [{ a: "", b: "" }], [{ a: "" }]],
  "a loose record": [z.looseRecord(text.regex(/^a/), text), [{ a: "x", b: 1 }], [1]],
  "a list of unknowns": [z.array(z.unknown()), [[1, null, { a: 1 }]], [{}]],
  "an integer or a string": [z.union([z.int(), text]), [1, "50%"], [1.5, true]],
  "an integer, a string or null": [z.union([z.int(), text, z.null()]), [1, "x", null], [{}]],
  "a number or a string": [z.union([z.number(), text]), [0.5, "500m"], []],
  "a string or a list": [z.union([text, z.array(text)]), ["x", ["x"]], []],
  "a union of literals": [z.union([z.literal("a"), z.literal("b")]), ["a", "b"], ["c"]],
  "literals of two types": [z.literal(["auto", 1]), ["auto", 1], [true]],
  "a number literal": [z.literal(1), [1], [2]],
  "a nullable enum": [z.enum(["a", "b"]).nullable(), ["a", null], ["c"]],
  "a discriminated union": [
    volume,
    [{ type: "disk", size: 1 }, { type: "memory" }, { type: "memory", size: "1Gi" }],
    [{ type: "disk" }, { type: "tape" }],
  ],
  "a union of objects": [z.union([z.object({ a: text }), z.object({ b: text })]), [{ a: "" }, { b: "" }], [{}]],
  "a union of lists": [z.union([z.array(text), z.array(z.int())]), [["x"], [1]], [[true]]],
  "an object and a union": [z.object({ name: text }).and(volume), [{ name: "", type: "memory" }], [{ type: "memory" }]],
  "two patterns": [text.regex(/a/).regex(/b/), ["ab"], ["a", "b"]],
  "a pattern with flags": [text.regex(/^ab$/i), ["AB"], ["c"]],
  "a pattern with escapes": [text.regex(/^(?<all>[\u00e0-\u00ff]\/\p{L})$/u), ["é/x"], ["e/x"]],
  "a pattern with nested repeats": [text.regex(/^([a-z]{1,63}\.){1,126}$/), ["a.b."], [1]],
  "a prefix": [text.startsWith("a."), ["a.b"], ["ab"]],
  "a host name": [z.hostname(), ["shop.example"], [1]],
  "a duration": [z.iso.duration(), ["PT5M"], [1]],
  "a time": [z.iso.datetime({ offset: true }), ["2024-01-02T03:04:05+01:00"], ["today"]],
  "a local time": [z.iso.datetime({ local: true }), ["2024-01-02T03:04:05"], ["today"]],
  "other formats": [
    z
      .object({ a: z.email(), b: z.uuid(), c: z.url(), d: z.ipv4(), e: z.ipv6(), f: z.cidrv4(), g: z.emoji() })
      .partial(),
    [{ a: "a@shop.example", b: "123e4567-e89b-42d3-a456-426614174000", c: "https://shop.example", g: "⚓" }],
    [{ a: "a" }, { b: "b" }, { d: "d" }],
  ],
  base64: [z.base64(), ["", "YQ=="], ["!"]],
  bounds: [z.number().positive().max(2).multipleOf(0.5), [0.5, 2], [0, 2.5]],
  "fractional bounds": [z.number().gt(-0.5).lt(2.5), [0, 2], [-1, 3]],
  "a multiple": [z.int().multipleOf(2), [4], [3]],
  "a schema with an id, twice": [z.object({ a: port, b: port.nullable() }), [{ a: { port: 1 }, b: null }], [{ a: {} }]],
  "a tuple of one type": [z.tuple([text, text]), [["a", "b"]], [["a"]]],
  "annotations that a CRD lacks": [text.meta({ examples: ["a"], deprecated: true, mine: 1 }).readonly(), ["a"], [1]],
  "fields named like keywords": [z.object({ type: text, default: text }), [{ type: "", default: "" }], [{ type: "" }]],
  "a forbidden field": [z.object({ a: z.never().optional() }), [{}], [{ a: 1 }]],
  "a refinement and a transform": [text.refine(Boolean).transform(Number), ["1"], [1]],
  "a CEL rule over defaults": [range.prefault({}), [{ min: 2, max: 2 }], [{ min: 6 }]],
  "a keyed list": [z.array(z.object({ name: text })).meta(byName), [[{ name: "a" }]], [[{ name: "a" }, { name: "a" }]]],
};
