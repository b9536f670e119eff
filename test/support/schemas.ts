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
  "a 32-bit float": [z.float32(), [1, 0, -1, 0.5, 3e38], ["1"]],
  "a 64-bit float": [z.float64().min(0), [1, 0, 0.5, 1e300], [-1]],
  "32-bit integers": [
    z.object({ a: z.int32(), b: z.uint32() }),
    [{ a: -(2 ** 31), b: 2 ** 32 - 1 }],
    [{ a: 0, b: -1 }],
  ],
  "bounds beyond 64 bits": [z.number().gt(-1e19).lt(1e19), [1, -1, 9.5e18], ["1"]],
  "an integer with fractional bounds": [z.int().gt(0.5).max(2.5), [1, 2], [0, 3]],
  "a large multiple": [z.number().multipleOf(2), [4, 1e21], ["4"]],
  "a URL": [z.url(), ["https://shop.example#top", "mailto:a@shop.example", " https://a.example/%", "a:b c"], [1]],
  "a URL with checks": [z.httpUrl().startsWith("https").max(17), ["  https://a.example  "], [1]],
  "an address with its own pattern": [z.email({ pattern: z.regexes.html5Email }), ["a..b@shop"], ["a"]],
  "an IPv6 address": [z.ipv6(), ["::ffff:192.0.2.1", "::", "1:2:3:4:5:6:7::"], ["192.0.2.1"]],
  "an IPv6 range": [z.cidrv6(), ["::ffff:192.0.2.1/128"], [1]],
  "dates and times at their edges": [
    z.object({ a: z.iso.date(), b: z.iso.datetime({ offset: true }), c: z.iso.datetime({ precision: -1 }) }).partial(),
    [{ a: "0000-02-29", b: "9999-12-31T23:59:59.1234567890123-23:59", c: "2024-01-02T03:04Z" }],
    [{ a: "2023-02-29" }],
  ],
  "a format of the author's with a known name": [z.stringFormat("uuid", (value) => value.length > 0), ["x"], [1]],
  "a format that the author asks for": [text.meta({ format: "uri" }), ["https://shop.example"], ["x"]],
  "a part after a position": [text.includes("b", { position: 1 }), ["\nb"], [1]],
  "a pattern with spaces": [text.regex(/^a\s[\s,]$/), ["a  ", "a\u00a0\v"], ["ab "]],
  "a pattern over lines": [text.regex(/^a$/m), ["b\na", "a\r\nb"], ["ab"]],
  "a pattern that counts characters": [text.regex(/^.{2}[^a]$/), ["xyz", "😀z"], ["xy"]],
  "a pattern with set operations": [text.regex(/^[[a-z]--b]$/v), ["a"], [1]],
  "a length": [text.length(2), ["😀😀"], ["😀"]],
  "checks after a trim": [text.trim().max(2).regex(/^a/).regex(/b$/), [" ab "], [1]],
  "checks before a trim": [text.max(2).trim(), [" a"], [" ab"]],
  "a format after a change of case": [text.toLowerCase().lowercase().optional().describe("A name."), ["AB"], [1]],
  "checks after a rounding": [z.number().overwrite(Math.round).int().max(2), [2.4], ["2"]],
  "checks after a filter": [
    z
      .array(text)
      .overwrite((all) => all.filter(Boolean))
      .max(1),
    [["a", ""]],
    [[1]],
  ],
  "a coerced number": [z.coerce.number().min(1), [1, "2", true], []],
  "a coerced string": [z.coerce.string(), ["a", 1, null], []],
  "a coerced date": [z.coerce.date(), ["2024-01-02", 0], []],
  "a coerced field in a CEL rule": [
    z
      .object({ a: z.coerce.number(), b: z.coerce.number() })
      .meta({ "x-kubernetes-validations": [{ rule: "self.a > 0.0" }] }),
    [{ a: 1, b: "1" }],
    [{ a: 0, b: 1 }],
  ],
  "a fallback": [z.enum(["a", "b"]).catch("a"), ["b", "c", 1, { a: 1 }], []],
  "a preprocessed value": [z.preprocess((value) => [value].flat(), z.array(text)), ["a", ["a"]], []],
  "a preprocessed field that is absent": [z.object({ a: z.preprocess((value) => value ?? "", text) }), [{}], [1]],
  "a pipe": [text.pipe(z.coerce.number().max(5)), ["5"], [5]],
  "a boolean in words": [z.stringbool(), ["yes"], [true]],
  "a default that fails its own checks": [z.object({ a: text.min(1).default("") }), [{}, { a: "x" }], [{ a: "" }]],
  "a loose record with fixed keys": [z.looseRecord(z.enum(["a"]), text), [{ a: "x", b: 1 }], [1]],
  "null alone": [z.object({ a: z.null(), b: z.literal(null) }), [{ a: null, b: null }], [1]],
  "a nullable union of objects": [volume.nullable(), [null], [{}]],
  "a keyed list": [z.array(z.object({ name: text })).meta(byName), [[{ name: "a" }]], [[{ name: "a" }, { name: "a" }]]],
};
