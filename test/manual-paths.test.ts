import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PAGES, ROOT, readPage } from "./support/manual.ts";

const PATH = /(?<![\w./-])(?:\.ci|docs|functions|infra|shared|test)\/[\w./-]*[\w/]/g;
/** docs/development.md names samples in this folder of Cluster API's repository. */
const UPSTREAM = "test/infrastructure/";

test("every path of this repository that the manual names exists", () => {
  const named = PAGES.flatMap((page) => [...readPage(page).matchAll(PATH)].map(([path]) => ({ page, path }))).filter(
    ({ path }) => !path.startsWith(UPSTREAM),
  );
  expect(named.length).toBeGreaterThan(20);
  expect(named.filter(({ path }) => !existsSync(join(ROOT, path)))).toEqual([]);
});
