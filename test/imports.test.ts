import { readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const LAYERS = ["shared", "functions", "infra"];
/** Lists the built-in functions, and so belongs to none of them. */
const CATALOGUE = "functions/index.ts";

function withoutComments(source) {
  return source.replace(/^\s*\/\*[\s\S]*?\*\/|^\s*\/\/.*/gm, "");
}

/** Type-only imports count too, which is why this reads the text rather than a bundler's graph. */
function importsOf(source) {
  const code = withoutComments(source);
  const statement = /^(?:import|export)\s+(?:[\w\s{},*$]*?\bfrom\s*)?["']([^"']+)["']/gm;
  const call = /\b(?:import|require)\(\s*["'`]([^"'`]+)["'`]/g;
  return [...code.matchAll(statement), ...code.matchAll(call)].map((match) => match[1]);
}

function importFault(file, specifier) {
  const [layer, folder] = file.split("/");
  const isTest = file.endsWith(".test.ts");
  const target = specifier.startsWith(".") ? posix.join(posix.dirname(file), specifier) : undefined;
  if (layer === "functions" && !isTest && file !== CATALOGUE) {
    const allowed =
      ["unmoor", "yaml"].includes(specifier) ||
      specifier.startsWith("node:") ||
      target?.startsWith(`functions/${folder}/`);
    return allowed ? undefined : "a function uses only the public API";
  }
  const [targetLayer] = target?.split("/") ?? [];
  if (targetLayer === "test" && !isTest) return "the product uses no test code";
  return LAYERS.indexOf(targetLayer) > LAYERS.indexOf(layer)
    ? "imports go from infra to functions to shared"
    : undefined;
}

/** "cluster" is also an everyday word here, so that function is known by its API group. */
function namesIn(source, functions) {
  const telltales = functions.map((name) => (name === "cluster" ? "cluster.x-k8s.io" : name));
  const squeezed = (text) => text.toLowerCase().replaceAll("-", "");
  return telltales.filter((name) => squeezed(source).includes(squeezed(name)));
}

function faultsIn(file, source, functions) {
  const [layer, folder] = file.split("/");
  const others =
    layer === "infra" || file === CATALOGUE || file.endsWith(".test.ts")
      ? []
      : functions.filter((name) => name !== folder);
  return [
    ...importsOf(source).flatMap((specifier) => {
      const fault = importFault(file, specifier);
      return fault ? `${file} imports ${specifier}, but ${fault}` : [];
    }),
    ...namesIn(source, others).map((name) => `${file} names ${name}`),
  ];
}

const files = LAYERS.flatMap((layer) =>
  readdirSync(join(ROOT, layer), { recursive: true }).map((name) => `${layer}/${name}`),
)
  .map((file) => file.replaceAll("\\", "/"))
  .filter((file) => /\.[jt]s$/.test(file));
const textOf = (file) => readFileSync(join(ROOT, file), "utf8");

test("imports go one way, and neither shared code nor another function names a function", () => {
  const functions = [...new Set(files.flatMap((file) => /^functions\/([^/]+)\//.exec(file)?.[1] ?? []))];
  expect(files).toContain("shared/index.ts");
  expect(files.flatMap((file) => faultsIn(file, textOf(file), functions))).toEqual([]);
});

test.for([
  ["shared/a.ts", 'import type {\n  A,\n} from "../infra/a.ts";'],
  ["shared/a/b.ts", 'export * from "../../functions/b/index.ts";'],
  ["shared/a.test.ts", 'const a = await import("../infra/a.ts");'],
  ["shared/a.ts", 'if (kind === "SolrCloud") return;'],
  ["shared/a.ts", 'const group = "cluster.x-k8s.io";'],
  ["functions/a/a.ts", 'import { z } from "zod";'],
  ["functions/a/a.ts", 'import "../../shared/json.ts";'],
  ["functions/a/a.ts", 'import b from "./../ab/index.ts";'],
  ["infra/a.ts", 'import { runCli } from "../test/support/process.ts";'],
])("in %s, %j is caught", ([file, source]) => {
  expect(faultsIn(file, source, ["cluster", "solrcloud"])).toHaveLength(1);
});

const inEngine = (file) => file.startsWith("shared/engine/");
const isStored = (file) => file.startsWith("shared/stored/");
const targetsOf = (file, code) => importsOf(code).map((specifier) => posix.join(posix.dirname(file), specifier));
const IMPURE =
  /^shared\/(kube\/(client|transport)|engine\/(reads|act|effects|invocation|.*\/(index|apply|observe.*)))\.ts$/;

/** `breaks` is given each source file without its comments, and each of `examples` must break the rule. */
const ENGINE_RULES = [
  {
    rule: "planners and stored formats wait for nothing, and import nothing that reads or writes",
    breaks: (file, code) =>
      (isStored(file) || (inEngine(file) && /\/(plan[\w-]*|model|diff\/.*)\.ts$/.test(file))) &&
      (/\b(await|async|Promise)\b/.test(code) || targetsOf(file, code).some((target) => IMPURE.test(target))),
    examples: [
      ["shared/engine/a/plan.ts", "const a = await b;"],
      ["shared/engine/a/plan-b.ts", 'import type { KubeClient } from "../../kube/client.ts";'],
      ["shared/stored/a.ts", 'import { Reads } from "../engine/reads.ts";'],
    ],
  },
  {
    rule: "only effects.ts has a client that can write, and only act.ts uses the effects",
    breaks: (file, code) =>
      inEngine(file) &&
      ((!/engine\/(effects|invocation)\.ts$/.test(file) && /\b(KubeClient|writer)\b/.test(code)) ||
        (!/engine\/(effects|dry-effects|invocation|act|index)\.ts$/.test(file) && /\beffects\b/.test(code)) ||
        /\bwriter\??\.\w/.test(code)),
    examples: [
      ["shared/engine/a/index.ts", "if (runtime.writer) return;"],
      ["shared/engine/invocation.ts", "writer?.delete(ref);"],
      ["shared/engine/a/index.ts", "await pass.invocation.effects.write(write);"],
    ],
  },
  {
    rule: "outside the engine, only its index and the stored formats are imported",
    breaks: (file, code) =>
      !inEngine(file) &&
      targetsOf(file, code).some((target) => inEngine(target) && target !== "shared/engine/index.ts"),
    examples: [["infra/a.ts", 'import { Reads } from "../shared/engine/reads.ts";']],
  },
  {
    rule: "the engine has no variable that outlives a pass",
    // A module may have constants: numbers, text, patterns, schemas, and lists or tables that are filled where they stand.
    breaks: (file, code) =>
      (inEngine(file) || isStored(file)) &&
      /^(export )?(let|var) |^(export )?const \w+[^=\n]* = (new (?!Set\(\[\s*")|memoize|\[\]|\{\})|^\s+static |\bglobalThis\b/m.test(
        code,
      ),
    examples: [
      ["shared/engine/a.ts", "const seen = new WeakMap<object, string>();"],
      ["shared/engine/a.ts", "const seen: string[] = [];"],
      ["shared/engine/a.ts", "export let last;"],
    ],
  },
];

test.for(ENGINE_RULES)("$rule", ({ breaks, examples }) => {
  const sources = files.filter((file) => !file.endsWith(".test.ts"));
  expect(sources.filter((file) => breaks(file, withoutComments(textOf(file))))).toEqual([]);
  expect(examples.filter(([file, code]) => !breaks(file, code))).toEqual([]);
});
