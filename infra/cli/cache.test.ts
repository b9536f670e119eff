import { chmodSync, chownSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { folderWith } from "../../test/support/loopback.ts";
import { CacheEntry } from "./cache.ts";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

function filled() {
  const home = folderWith();
  vi.stubEnv("XDG_CACHE_HOME", home);
  const entry = new CacheEntry("compiled", "a.ts", "source");
  entry.write(() => Buffer.from("code"));
  const folder = join(home, "unmoor/compiled");
  expect(entry.read()?.toString()).toBe("code");
  return { entry, folder, file: join(folder, readdirSync(folder)[0]) };
}

test("an entry that was made from other inputs is absent, and the next one replaces it", () => {
  const { folder } = filled();
  const edited = new CacheEntry("compiled", "a.ts", "sourcE");
  expect([edited.read(), new CacheEntry("compiled", "a.ts", "sour", "ce").read()]).toEqual([undefined, undefined]);
  edited.write(() => Buffer.from("new"));
  expect([edited.read()?.toString(), readdirSync(folder).length]).toEqual(["new", 1]);
});

test.for<[string, (paths: { folder: string; file: string }) => void]>([
  ["is cut short", ({ file }) => truncateSync(file, 34)],
  ["is empty", ({ file }) => truncateSync(file)],
  ["has a changed byte", ({ file }) => writeFileSync(file, readFileSync(file).fill("m", 32, 33))],
  ["its group can write", ({ file }) => chmodSync(file, 0o664)],
  ["is in a folder that anybody can write", ({ folder }) => chmodSync(folder, 0o1777)],
])("an entry that %s is absent", ([, spoil]) => {
  const { entry, ...paths } = filled();
  spoil(paths);
  expect(entry.read()).toBeUndefined();
});

test("an entry of another user is absent, unless that is root", () => {
  const { entry, file } = filled();
  if (statSync(file).uid === 0) {
    vi.spyOn(process, "geteuid").mockReturnValue(4321);
    expect(entry.read()).toBeDefined();
    chownSync(file, 1234, 1234);
  } else vi.spyOn(process, "geteuid").mockReturnValue(statSync(file).uid + 1);
  expect(entry.read()).toBeUndefined();
});

test("an entry in a read-only folder is read", () => {
  const { entry, folder } = filled();
  chmodSync(folder, 0o555);
  const content = entry.read();
  chmodSync(folder, 0o755);
  expect(content?.toString()).toBe("code");
});

test("nothing is made for a folder that others can write, or that cannot exist", () => {
  const { entry, folder, file } = filled();
  const make = vi.fn();
  chmodSync(folder, 0o777);
  entry.write(make);
  vi.stubEnv("XDG_CACHE_HOME", file);
  entry.write(make);
  expect([make.mock.calls, entry.read()]).toEqual([[], undefined]);
});
