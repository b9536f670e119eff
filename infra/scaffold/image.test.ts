import { readdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../../test/support/loopback.ts";
import { ROOT } from "../../test/support/manual.ts";
import { TestProcess } from "../../test/support/process.ts";
import { projectFiles } from "./templates.ts";

test("after the steps that the container's user runs, a start compiles nothing", async () => {
  const files = projectFiles("website", "vendor/a.tgz");
  const root = folderWith({ ...files, "node_modules/.keep": "" });
  symlinkSync(ROOT, join(root, "node_modules/unmoor"));
  const steps = files.Containerfile.replaceAll("/functions", root).split(/^USER .*/m)[1];
  const options = { cwd: root, env: { HOME: root, XDG_CACHE_HOME: "" } };
  for (const [, step] of steps.matchAll(/^RUN (.*)/gm)) {
    expect(await new TestProcess("sh", ["-c", step], options).finished).toMatchObject({ code: 0 });
  }
  const cache = join(root, ".cache/unmoor");
  const entries = () => readdirSync(cache, { recursive: true }).map((name) => [name, statSync(join(cache, name)).ino]);
  const built = entries();
  const [program, cli] = JSON.parse(steps.match(/^ENTRYPOINT (.*)/m)[1]);
  const { stderr } = await new TestProcess(program, [cli, "serve", join(root, "src/website.ts")], options).finished;
  expect([stderr, entries()]).toEqual([expect.stringContaining("no kubeconfig"), built]);
});
