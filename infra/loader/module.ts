import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createJiti, type TransformOptions, type TransformResult } from "jiti";
import manifest from "../../package.json" with { type: "json" };
import * as unmoor from "../../shared/index.ts";
import { CacheEntry } from "../cli/cache.ts";

/** Runs a user's module, and whatever it imports. */
export async function importModule(filename: string): Promise<unknown> {
  const jiti = createJiti(filename, {
    // The running copy, so that a single file works outside any project.
    virtualModules: { unmoor },
    // jiti's own cache is not read where it cannot be written, as in a container, and is read whoever wrote it.
    fsCache: false,
    transform: compileCached,
  });
  // Node would import plain JavaScript by itself, and look for "unmoor" on disk.
  return jiti.evalModule(readFileSync(filename, "utf8"), { filename, async: true, forceTranspile: true });
}

function compileCached(options: TransformOptions): TransformResult {
  const name = `${options.filename} ${options.async}`;
  const entry = new CacheEntry("compiled", name, manifest.dependencies.jiti, JSON.stringify(options));
  const cached = entry.read();
  if (cached) return { code: cached.toString() };
  const result = compile(options);
  if (!result.error) entry.write(() => Buffer.from(result.code));
  return result;
}

/** The bundle holds jiti without its compiler, which only the installed copy can find. So the version is pinned. */
function compile(options: TransformOptions): TransformResult {
  const installed: { createJiti: typeof createJiti } = createRequire(import.meta.url)("jiti");
  const { transform } = installed.createJiti(import.meta.url, { fsCache: false }).options;
  if (!transform) throw new Error(`unmoor needs jiti ${manifest.dependencies.jiti}, and another is installed`);
  return transform(options);
}
