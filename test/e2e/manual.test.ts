import { cpSync, existsSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, posix } from "node:path";
import { Command } from "commander";
import { afterAll, beforeAll, expect, test } from "vitest";
import { blocksOf, commandsOf, PAGES, ROOT, readPage } from "../support/manual.ts";
import { runCli } from "../support/process.ts";

const commands = Object.values(import.meta.glob("../../infra/cli/commands/*.ts", { eager: true }))
  .flatMap(Object.values)
  .filter((value) => value instanceof Command);

/** The arguments of each `unmoor` in a page's shell blocks. */
function commandLinesOf(page) {
  return commandsOf(page)
    .flatMap((line) => [...line.matchAll(/(?:^|\||&&)\s*(?:\w+=\S+ )*(?:npx )?unmoor (.*?)(?= [#|&<>]|$)/g)])
    .map(([, text]) => ({
      ...{ page, text: text.trim() },
      args: text.match(/(?:'[^']*'|"[^"]*"|\S)+/g).map((word) => word.replace(/(['"])(.*?)\1/g, "$2")),
    }));
}

const shown = PAGES.flatMap(commandLinesOf);

async function parse([name, ...args]) {
  const command = commands.find((candidate) => candidate.name() === name);
  if (!command) throw new Error(`there is no command ${name}`);
  command.exitOverride().configureOutput({ writeErr: () => {} });
  await command.action(() => {}).parseAsync(args, { from: "user" });
}

test("every command line in the manual parses", async () => {
  const faults = [];
  for (const { page, text, args } of shown)
    await parse(args).catch(({ message }) => faults.push(`${page}: ${text}: ${message}`));
  expect(faults).toEqual([]);
  expect(shown.length).toBeGreaterThan(20);
  await expect(parse(["run", "cluster", "--prot", "1"])).rejects.toThrow("unknown option");
});

test("the reference lists every command", () => {
  const names = commands.map((command) => command.name());
  expect(names.filter((name) => !readPage("docs/commands.md").includes(`| \`unmoor ${name}`))).toEqual([]);
});

const proseOf = (page) => readPage(page).replace(/^ *```.*?^ *```$/gms, "");

/** What the prose shows alone of kubectl, Helm, Node, Kubernetes' and other controllers, and this repository's scripts. */
const OTHER_PROGRAMS_FLAGS = `--cascade --include-crds --no-hooks --reuse-values --set-file --take-ownership
  --max-old-space-size --max-semi-space-size --use-service-account-credentials --annotations-filter --labels-filter
  --minutes --objects --rounds --widgets`.split(/\s+/);
const flagsOf = ({ options }) => ["--help", ...options.flatMap(({ short, long }) => [short, long])];
const ANY_FLAG = ["--version", ...commands.flatMap(flagsOf), ...OTHER_PROGRAMS_FLAGS];

/** The words of inline code, such as `unmoor scan -o html`, `dev --kubeconfig` or `--dry-run`, that do not exist. */
function unknownIn(code) {
  const [, program, name] = /^((?:npx |kubectl )?unmoor )?(\S*)/.exec(code);
  const command = commands.find((candidate) => candidate.name() === name);
  if (program && !command && name !== "COMMAND") return [name];
  if (!command && !name.startsWith("-")) return [];
  const known = command ? flagsOf(command) : ANY_FLAG;
  return (code.match(/(?<!\S)--?[a-z][a-z-]*/g) ?? []).filter((flag) => !known.includes(flag));
}

test("every command and flag that the prose and the tables name exists", () => {
  const inline = PAGES.flatMap((page) => [...proseOf(page).matchAll(/`([^`]+)`/g)].map(([, code]) => ({ page, code })));
  expect(inline.map(({ code }) => code)).toContain("unmoor scan -o html");
  expect(inline.filter(({ code }) => unknownIn(code).length > 0)).toEqual([]);
  const wrong = ["npx unmoor scna", "unmoor scan --watch", "serve -n shop", "--prot N"];
  expect(wrong.flatMap(unknownIn)).toEqual(["scna", "--watch", "-n", "--prot"]);
});

const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w\- ]/g, "")
      .replaceAll(" ", "-"),
  );

test("every relative link leads to a file, and to a heading in it", () => {
  const links = PAGES.flatMap((page) =>
    [
      ...proseOf(page)
        .replace(/`[^`\n]*`/g, "")
        .matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g),
    ].map(([, path, anchor]) => ({
      ...{ page, anchor },
      file: path ? posix.join(posix.dirname(page), path) : page,
    })),
  );
  expect(links.length).toBeGreaterThan(20);
  expect(
    links.filter(({ file, anchor }) => !existsSync(join(ROOT, file)) || (anchor && !anchorsOf(file).includes(anchor))),
  ).toEqual([]);
});

test("the README shows exactly the queue example, which takes at most 40 lines", () => {
  const example = readPage("docs/examples/queue.ts");
  expect(blocksOf("README.md").map(({ code }) => code)).toContain(example);
  expect(example.trimEnd().split("\n").length).toBeLessThanOrEqual(40);
});

/** Holds the checkout's folders, and the files that the examples take to be the reader's own. */
const cwd = mkdtempSync(join(tmpdir(), "unmoor-manual-"));
afterAll(() => rmSync(cwd, { recursive: true }));
beforeAll(() => {
  for (const folder of ["docs", "test"]) symlinkSync(join(ROOT, folder), join(cwd, folder));
  const own = {
    "event.json": "test/samples/cluster/new/event.json",
    "state.yaml": "test/samples/cluster/new/state.yaml",
    "queue.ts": "docs/examples/queue.ts",
    "policies.yaml": "infra/deploy/policies/load-balancers.yaml",
    "operators/queue.ts": "docs/examples/queue.ts",
  };
  for (const [file, source] of Object.entries(own)) cpSync(join(ROOT, source), join(cwd, file));
});

// The tutorial's commands need its project, so `npm run test:package` runs those.
// What `capture` saves needs a live object, so local-loop.test.ts replays that.
const offline = shown
  .filter(({ page }, index) => page !== "docs/tutorial.md" && shown[index - 1]?.args[0] !== "capture")
  .filter(({ args }) => args[0] === "manifests" || (args[0] === "invoke" && args.includes("--state")));

test.for(offline)("$page: unmoor $text runs without a cluster", async ({ args }) => {
  const { code, stdout, stderr } = await runCli(args, { cwd });
  expect(code, stderr).toBe(0);
  const deployment = args.includes("--helm-values") ? /^functions:/m : /ServiceAccount/;
  expect(stdout).toMatch(args[0] === "manifests" ? deployment : /dev\.unmoor\./);
});
