import { cpSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { folderWith } from "./support/loopback.ts";
import { ROOT } from "./support/manual.ts";
import { runCli, TestProcess } from "./support/process.ts";

function entriesIn(folder: string) {
  return readdirSync(folder).map((name) => ({ file: join(folder, name), ino: statSync(join(folder, name)).ino }));
}

test("bytecode is kept, and is replaced when it is damaged, stale or made with other flags", async () => {
  const root = folderWith({ "package.json": '{ "type": "module" }' });
  for (const file of ["cli.js", "cli/service.cjs"]) cpSync(join(ROOT, "dist", file), join(root, "dist", file));
  const start = async (...flags) => {
    const args = [...flags, join(root, "dist/cli.js"), "serve", "--help"];
    const { code, stdout } = await new TestProcess(process.execPath, args, { env: { XDG_CACHE_HOME: root } }).finished;
    const [entry, ...others] = entriesIn(join(root, "unmoor/bytecode"));
    expect([code, others]).toEqual([0, []]);
    return { ...entry, stdout, size: statSync(entry.file).size };
  };
  const first = await start();
  expect(await start()).toEqual(first);

  writeFileSync(first.file, readFileSync(first.file).fill(7, 1000, 100_000));
  const repaired = await start();
  expect([repaired.stdout, repaired.ino === first.ino]).toEqual([first.stdout, false]);

  // Of the same length, which is all that V8 looks at.
  const script = join(root, "dist/cli/service.cjs");
  writeFileSync(script, readFileSync(script, "utf8").replace("Serve functions", "Offer functions"));
  const edited = await start();
  expect(edited.stdout).toContain("Offer functions");

  const flagged = await start("--no-opt");
  expect([flagged.stdout, flagged.ino === edited.ino]).toEqual([edited.stdout, false]);
  expect(flagged.size).toBeGreaterThan(0.9 * first.size);
  expect(await start("--no-opt")).toEqual(flagged);
});

/** Prints what it was given, and is then refused for being no function. */
const PROBE = {
  "main.ts": `
    import { z } from "unmoor";
    import { basename } from "node:path";
    import { word } from "./word.ts";
    import { native } from "./native.mjs";
    import common from "./common.cjs";
    import { packaged } from "packaged";
    const { late } = await import("./late.js");
    z.config(z.locales.de());
    const file: string = basename(import.meta.url);
    const values = [word, native, common.name, packaged, late, file, z.string().safeParse(1).error.issues[0].message];
    console.log(JSON.stringify({ values, z: Object.keys(z).sort(), locales: Object.keys(z.locales).sort() }));`,
  "word.ts": 'export const word: string = "one";',
  // Only Node's own loader gives a module this.
  "native.mjs": "export const native = await Promise.resolve(typeof module);",
  "common.cjs": 'module.exports = { name: "common" };',
  "late.js": 'export const late = "late";',
  "node_modules/packaged/package.json": '{ "type": "module", "exports": "./index.js" }',
  "node_modules/packaged/index.js": 'export const packaged = await Promise.resolve("packaged");',
};

test("a module loads the same from the cache and without one, and an edit of what it imports is seen", async () => {
  const cwd = folderWith(PROBE);
  const load = async (cache = cwd) => {
    const { stdout, stderr } = await runCli(["serve", "main.ts"], { cwd, env: { XDG_CACHE_HOME: cache } });
    expect(stderr).toMatch(/^error: main.ts has /);
    return JSON.parse(stdout);
  };
  const first = await load();
  expect(first).toEqual({
    values: ["one", "undefined", "common", "packaged", "late", "main.ts", expect.stringContaining("Ungültige")],
    z: Object.keys(z).sort(),
    locales: Object.keys(z.locales).sort(),
  });
  const entries = entriesIn(join(cwd, "unmoor/compiled"));
  expect([await load(), entriesIn(join(cwd, "unmoor/compiled"))]).toEqual([first, entries]);
  expect(await load(join(cwd, "word.ts"))).toEqual(first);

  writeFileSync(join(cwd, "word.ts"), PROBE["word.ts"].replace("one", "two"));
  expect((await load()).values[0]).toBe("two");
});
