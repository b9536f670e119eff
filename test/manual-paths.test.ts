import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, readPage } from "./support/manual.ts";

const PATH = /(?<![\w./-])(?:\.ci|docs|functions|infra|shared|test)\/[\w./-]*[\w/]/g;
/** docs/cluster.md names samples in this folder of Cluster API's repository. */
const UPSTREAM = "test/infrastructure/";

test("every path of this repository that the manual names exists", () => {
  const manual = readdirSync(join(ROOT, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : []));
  const named = ["README.md", ...manual]
    .flatMap((page) => [...readPage(page).matchAll(PATH)].map(([path]) => ({ page, path })))
    .filter(({ path }) => !path.startsWith(UPSTREAM));
  expect(named.length).toBeGreaterThan(20);
  expect(named.filter(({ path }) => !existsSync(join(ROOT, path)))).toEqual([]);
});
