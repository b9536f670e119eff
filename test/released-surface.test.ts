import { readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { folderWith } from "./support/loopback.ts";
import { runCli, TestProcess } from "./support/process.ts";

// A program that was written against the first release keeps working.
// Its routes and event types need a cluster, and are in e2e/released-http.test.ts.

const released = parse(readFileSync("test/fixtures/released/surface.yaml", "utf8"));
const manifest = readFileSync("package.json", "utf8");

/** The built file to which package.json leads an import of `entry`. */
function load(entry) {
  return import(pathToFileURL(resolve(JSON.parse(manifest).exports[entry.replace("unmoor", ".")].default)).href);
}

test.for(Object.entries(released.values))("%s exports every value that it did", async ([entry, names]) => {
  const exported = await load(entry);
  expect(names.filter((name) => exported[name] === undefined)).toEqual([]);
});

test("every kind that could be named still can be", async () => {
  const { kinds } = await load("unmoor");
  expect(released.kinds.map((name) => kinds[name]?.kind)).toEqual(released.kinds);
});

test("a program that uses every released type and each of its fields compiles", async () => {
  const uses = Object.entries(released.types).flatMap(([entry, types]) =>
    Object.entries(types).flatMap(([type, fields]) =>
      ["", ...fields.map((field) => `["${field}"]`)].map((index) => `import("${entry}").${type}${index}`),
    ),
  );
  const compilerOptions = { module: "nodenext", strict: true, noEmit: true, skipLibCheck: true, types: [] };
  const folder = folderWith({
    "program.mts": `export type Released = [\n${uses.join(",\n")}\n];`,
    "tsconfig.json": JSON.stringify({ compilerOptions, files: ["program.mts"] }),
    "node_modules/unmoor/package.json": manifest,
  });
  const installed = join(folder, "node_modules/unmoor");
  symlinkSync(resolve("node_modules"), join(installed, "node_modules"));
  const tsc = (...args) => new TestProcess(resolve("node_modules/.bin/tsc"), ["--pretty", "false", ...args]).finished;
  expect(await tsc("--outDir", join(installed, "dist/types"))).toMatchObject({ code: 0, stdout: "" });
  expect(await tsc("--project", folder)).toMatchObject({ code: 0, stdout: "" });
});

/** What a caller depends on: whether a value is taken, and whether several are. Its name in the help may change. */
const shapeOf = (text) => text.replace(/([<[])[^>\]]*?(\.\.\.)?([>\]])/g, "$1$2$3");

test.for(Object.entries(released.commands))("unmoor %s takes all that it did", async ([command, was]) => {
  // A flag's value is checked even when help is asked for.
  const choices = Object.entries(was.choices ?? {}).flatMap(([flag, all]) => all.map((value) => `${flag}=${value}`));
  const { code, stdout, stderr } = await runCli([command, ...choices, "--help"]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });

  const [, usage = "missing"] = new RegExp(`^Usage: unmoor ${command} \\[options\\](.*)`).exec(stdout) ?? [];
  const takes = shapeOf(usage).split(" ").filter(Boolean);
  expect(takes.slice(0, was.arguments.length)).toEqual(was.arguments.map(shapeOf));
  expect(takes.slice(was.arguments.length).filter((added) => !added.startsWith("["))).toEqual([]);

  const spellings = (flag) => {
    const [names, value = ""] = shapeOf(flag).replaceAll(", ", "|").split(" ");
    return names.split("|").map((name) => `${name} ${value}`);
  };
  const offered = stdout.match(/(?<=^ {2})-.*?(?= {2}|$)/gm).flatMap(spellings);
  expect(was.flags.flatMap(spellings).filter((flag) => !offered.includes(flag))).toEqual([]);
});

test.for(["-V", "--version", "-h", "--help", "help"])("unmoor %s still answers", async (word) => {
  expect(await runCli([word])).toMatchObject({ code: 0, stdout: expect.stringMatching(/^(\d+\.\d+\.\d+|Usage:)/) });
});
