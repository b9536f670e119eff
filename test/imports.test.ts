import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const LAYERS = ["shared", "functions", "infra"];
/** Lists the built-in functions, and so belongs to none of them. */
const CATALOGUE = "functions/index.ts";

/** Type-only imports count too, which is why this reads the text rather than a bundler's graph. */
function importsOf(source) {
  const code = source.replace(/^\s*\/\*[\s\S]*?\*\/|^\s*\/\/.*/gm, "");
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

test("imports go one way, and neither shared code nor another function names a function", () => {
  const files = LAYERS.filter((layer) => existsSync(join(ROOT, layer)))
    .flatMap((layer) => readdirSync(join(ROOT, layer), { recursive: true }).map((name) => `${layer}/${name}`))
    .map((file) => file.replaceAll("\\", "/"))
    .filter((file) => /\.[jt]s$/.test(file));
  const functions = [...new Set(files.flatMap((file) => /^functions\/([^/]+)\//.exec(file)?.[1] ?? []))];
  expect(files).toContain("shared/index.ts");
  expect(files.flatMap((file) => faultsIn(file, readFileSync(join(ROOT, file), "utf8"), functions))).toEqual([]);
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
