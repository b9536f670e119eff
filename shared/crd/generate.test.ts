import { expect, test } from "vitest";
import { defineFunction, z } from "../index.ts";
import { generateCrd, pluralOf, withCompanions } from "./generate.ts";
import { toGoPattern } from "./pattern.ts";

function versionsOf(resource, options = {}) {
  const base = { group: "example.dev", version: "v1", kind: "Queue", spec: z.object({}) };
  return generateCrd(defineFunction({ resource: { ...base, ...resource }, reconcile: () => ({}), ...options })).spec
    .versions;
}
const schemaOf = (resource) => versionsOf(resource)[0].schema.openAPIV3Schema;

test("plurals are regular English unless declared", () => {
  const plurals = ["Queue", "Policy", "Gateway", "Ingress", "Batch"].map((kind) => pluralOf({ kind }));
  expect(plurals).toEqual(["queues", "policies", "gateways", "ingresses", "batches"]);
  expect(pluralOf({ kind: "Index", plural: "indices" })).toBe("indices");
});

test("all versions are served with one schema, and the first is stored", () => {
  const [first, second] = versionsOf({ version: ["v2", "v1"] }, { conditions: { path: (version) => [version] } });
  expect([first, second]).toMatchObject([{ storage: true }, { storage: false, served: true }]);
  expect(second.schema).toEqual(first.schema);
  expect(second.additionalPrinterColumns[0].jsonPath).toBe('.status.v1[?(@.type=="Ready")].status');
});

test("a kind without a Ready condition gets no columns for it", () => {
  expect(versionsOf({}, { conditions: { ready: false } })[0]).not.toHaveProperty("additionalPrinterColumns");
});

test.for([
  ["has a required field", z.object({ a: z.string() }), ["spec"]],
  ["is optional", z.object({ a: z.string() }).optional(), undefined],
  ["has only defaults", z.object({ a: z.string().default("x") }), undefined],
  ["refines an empty object away", z.object({ a: z.string().optional() }).refine(({ a }) => a), ["spec"]],
])("a spec that %s is required only if it has to be", ([, spec, required]) => {
  expect(schemaOf({ spec }).required).toEqual(required);
});

test("a status field that the function declares goes before the engine's, and none is required", () => {
  const { status } = schemaOf({
    status: z.object({ conditions: z.array(z.string()).describe("Its own.") }),
  }).properties;
  expect(status.properties.conditions).toEqual({ type: "array", description: "Its own.", items: { type: "string" } });
  expect(status.properties.observedGeneration.type).toBe("integer");
  expect(status.required).toBeUndefined();
});

const tree = z.object({ children: z.lazy(() => z.array(tree)) });

test.for([
  ["spec.a[].at: z.date()", { spec: z.object({ a: z.array(z.object({ at: z.date().optional() })) }) }],
  ["status.a.*: z.bigint()", { status: z.object({ a: z.record(z.string(), z.bigint()) }) }],
  ["spec.a: a tuple of mixed types", { spec: z.object({ a: z.tuple([z.string(), z.int()]) }) }],
  ["spec.children[]: a recursive schema", { spec: tree }],
  ["spec.a.children[]: a recursive schema", { spec: z.object({ a: tree }) }],
  ["status: it must be an object", { status: z.string() }],
])("what has no equivalent is refused with the words %j", ([words, resource]) => {
  expect(() => schemaOf(resource)).toThrow(words);
});

test.for([
  [String.raw`^[\w.-]+\b\/\d{2,3}$`, String.raw`^[\w.-]+\b\/\d{2,3}$`],
  [String.raw`\(?=[(?!]`, String.raw`\(?=[(?!]`],
  [String.raw`(?<name>\u00e9\u{1F600})`, String.raw`(\x{00e9}\x{1F600})`],
  ["[[:alpha:]", String.raw`[\[:alpha:]`],
  ["a{500}b{500}", "a{500}b{500}"],
  ...["(?=a)", "(?<!a)", "(a)\\1", "[^]", "\\p{Emoji}", "a{1001}", "((a{40})b){40}"].map((it) => [it, undefined]),
])("the pattern %s is respelt for Go, or dropped", ([source, expected]) => {
  expect(toGoPattern(source)).toBe(expected);
});

test("a companion gets a CRD of its own, and an incomplete one is refused", () => {
  const resource = { group: "example.dev", version: "v1", kind: "Queue", spec: z.object({}) };
  const define = (companion) => defineFunction({ resource, companions: [companion], reconcile: () => ({}) });
  const crds = withCompanions(define({ ...resource, kind: "Quota", version: ["v2", "v1"] })).map(generateCrd);
  expect(crds.map(({ metadata, spec }) => [metadata.name, ...spec.versions.map(({ name }) => name)])).toEqual([
    ["queues.example.dev", "v1"],
    ["quotas.example.dev", "v2", "v1"],
  ]);
  expect(() => define({ group: "example.dev", kind: "Quota" })).toThrow("each companion needs");
});
