import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { cp, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import manifest from "../../package.json" with { type: "json" };
import { messageOf } from "../../shared/text.ts";

const run = promisify(execFile);

export const TARBALL = `${manifest.name}-${manifest.version}.tgz`;

/** Packs the running copy of unmoor. A project cannot name it in a registry, where the name may be somebody else's. */
export async function packOwnPackage(): Promise<Buffer> {
  const root = findRoot();
  const stage = await mkdtemp(join(tmpdir(), "unmoor-pack-"));
  try {
    for (const path of manifest.files) await cp(join(root, path), join(stage, path), { recursive: true });
    if (!existsSync(join(stage, "dist", "types"))) await emitTypes(root, join(stage, "dist", "types"));
    // The scripts are left out, because npm would run `prepare`, which needs the source.
    const built = { ...manifest, scripts: undefined, devDependencies: undefined };
    await writeFile(join(stage, "package.json"), JSON.stringify(built, null, 2));
    await run("npm", ["pack", "--silent", "--pack-destination", "."], { cwd: stage });
    return await readFile(join(stage, TARBALL));
  } catch (cause) {
    throw new Error(`cannot pack the copy of unmoor in ${root} with npm: ${messageOf(cause)}`, { cause });
  } finally {
    await rm(stage, { recursive: true, force: true });
  }
}

/** `npm run build` makes no type declarations, so a checkout may lack them. */
async function emitTypes(root: string, folder: string): Promise<void> {
  const tsc = join(root, "node_modules", ".bin", "tsc");
  if (!existsSync(tsc)) throw new Error("it has no type declarations, and no compiler to make them");
  await run(tsc, ["--project", root, "--outDir", folder, "--noCheck"]);
}

function findRoot(): string {
  let folder = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(folder, "dist", "cli.js"))) {
    if (folder === dirname(folder)) throw new Error('this copy of unmoor is not built; run "npm run build"');
    folder = dirname(folder);
  }
  return folder;
}
