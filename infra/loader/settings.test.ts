import { expect, test, vi } from "vitest";
import { z } from "zod";
import { defineFunction } from "../../shared/definition/function.ts";
import { kinds } from "../../shared/definition/kinds.ts";
import { configure, configureForPods } from "./settings.ts";

const define = (kind: string, settings?: z.ZodType) =>
  defineFunction({
    resource: { group: "example.dev", version: "v1", kind, spec: z.object({}) },
    settings,
    reconcile: () => ({}),
  });
const plain = define("Plain");
const queue = define(
  "Queue",
  z.object({
    image: z.string().default("queue:1").describe("The image of the workers"),
    tag: z.string().nullable().default(null),
    debug: z.boolean().default(false),
    zones: z.array(z.string()).default([]),
    labels: z.record(z.string(), z.string()).default({}),
    limits: z.object({ least: z.int().default(1), most: z.int().default(5) }).prefault({}),
  }),
);

test.each([
  [["debug=true"], { debug: true, image: "queue:1" }],
  [["queue.limits.most=3"], { limits: { least: 1, most: 3 } }],
  [["limits={least: 2}", "limits.most=3"], { limits: { least: 2, most: 3 } }],
  [["image=1.10", "tag=007"], { image: "1.10", tag: "007" }],
  [["image=a=b: #c"], { image: "a=b: #c" }],
  [["image=first", "image="], { image: "" }],
  [["zones=[a, 1.10, true]"], { zones: ["a", "1.10", "true"] }],
  [["labels.example.dev/team=7"], { labels: { "example.dev/team": "7" } }],
])("%j gives %j", (assignments, expected) => {
  expect(configure([queue], assignments)[0]?.configured).toMatchObject(expected);
});

test.each([
  ["debug", "expected FUNCTION.KEY=VALUE"],
  ["debug=true", "a loaded function (queue, plain)"],
  ["quue.debug=true", "a loaded function (queue, plain)"],
  ["plain.debug=true", "plain has no settings"],
  [
    "queue.imag=x",
    'no setting "imag"; the settings of queue are: image (The image of the workers; default: "queue:1")',
  ],
  ["queue.image:env=NOT_SET", "the environment variable NOT_SET is not set"],
  ["queue.image:secret=a", "expected SECRET/KEY"],
  ["queue.image:secret=a/b", "here, use queue.image:env=VARIABLE"],
  ["queue.constructor=x", 'no setting "constructor"'],
  ["queue.limits={mots: 1}", 'no setting "mots"'],
  ["queue.limits.most=many", "queue.limits.most: Invalid input: expected number"],
  ["queue.zones=[a", "--set queue.zones: Flow sequence"],
])("%s is refused with: %s", (assignment, message) => {
  expect(() => configure([queue, plain], [assignment])).toThrow(message);
});

test("the definition that was loaded keeps its defaults", () => {
  expect(configure([queue, plain], ["queue.debug=true"])[1]).toBe(plain);
  expect(queue.configured).toMatchObject({ debug: false });
});

test("a setting can drop a kind that its default adds, but not one that is declared", () => {
  const { ConfigMap, Secret, Service } = kinds;
  const fn = defineFunction({
    resource: plain.resource,
    settings: z.object({ tls: z.boolean().default(true) }),
    owns: [ConfigMap],
    alsoOwns: ({ tls }) => (tls ? [ConfigMap, Secret] : []),
    alsoManages: ({ tls }) => (tls ? [Service] : []),
    reconcile: () => ({}),
  });
  expect(fn).toMatchObject({ owns: expect.arrayContaining([Secret]), manages: [Service] });
  expect(configure([fn], ["tls=false"])[0]).toMatchObject({ owns: [ConfigMap], manages: [] });
  const wider = { ...fn, owns: [...fn.owns, Service] };
  expect(configure([wider], ["tls=false"])[0].owns).toEqual([ConfigMap, Service]);
});

test("a value from the environment is confidential", ({ onTestFinished }) => {
  vi.stubEnv("QUEUE_IMAGE", "private:1");
  onTestFinished(() => vi.unstubAllEnvs());
  const expected = { configured: { image: "private:1", debug: true }, confidential: ["private:1"] };
  expect(configure([queue], ["image:env=QUEUE_IMAGE", "debug=true"])[0]).toMatchObject(expected);
});

test("a deployment checks the key of a value that only its Pods can read", () => {
  expect(configureForPods([queue], ["image:secret=a/b", "tag:env=UNSET"])[0].configured.image).toBe("queue:1");
  expect(() => configureForPods([queue], ["imag:secret=a/b"])).toThrow('no setting "imag"');
});
