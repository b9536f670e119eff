import { accessSync, constants, statSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import { messageOf } from "../../shared/text.ts";
import { CONDA_PACKAGES, CONDA_TOOLS, installWithConda, KUBERNETES_MINOR } from "./binaries-conda.ts";
import { downloadReleases, officialReleases, type Release } from "./binaries-download.ts";
import { Supervisor } from "./supervisor.ts";

const NAMES = ["etcd", "kube-apiserver", "kube-controller-manager"] as const;

/** Absolute paths. */
export type Binaries = Record<(typeof NAMES)[number], string>;

export interface BinariesOptions {
  env?: NodeJS.ProcessEnv;
  /** What to download when nothing else works. By default the official releases, where this platform has them. */
  releases?: readonly Release[];
  onProgress?: (message: string) => void;
  signal?: AbortSignal;
}

/** What a way of installing works with. It returns a folder, inside the supervisor's, that has the programs in `bin`. */
export interface Installation {
  supervisor: Supervisor;
  env: NodeJS.ProcessEnv;
  onProgress(message: string): void;
  signal?: AbortSignal;
}

interface Installer {
  name: string;
  install(installation: Installation): Promise<string>;
}

/** Looks in UNMOOR_KUBE_BIN, PATH and the cache, and installs the programs into the cache if need be. */
export async function findBinaries(options: BinariesOptions = {}): Promise<Binaries> {
  const { env = process.env, releases = officialReleases(), onProgress = () => {}, signal } = options;
  if (env.UNMOOR_KUBE_BIN) return requireAll(resolve(env.UNMOOR_KUBE_BIN), "UNMOOR_KUBE_BIN");
  const path = (env.PATH ?? "").split(delimiter).filter(isAbsolute);
  const cache = cacheFolder(env);
  const target = join(cache, `kubernetes-${KUBERNETES_MINOR}-${process.platform}-${process.arch}`);
  const found = locateAll(path) ?? locateAll([join(target, "bin")]);
  if (found) return found;

  const installers = CONDA_TOOLS.flatMap((name): Installer[] => {
    const command = locate(name, path);
    return command ? [{ name, install: (installation) => installWithConda(name, command, installation) }] : [];
  });
  if (releases.length > 0) {
    installers.push({ name: "download", install: (installation) => downloadReleases(releases, installation) });
  }
  const failures: string[] = [];
  for (const { name, install } of installers) {
    let supervisor: Supervisor | undefined;
    try {
      await mkdir(cache, { recursive: true });
      // The work is done beside the target, so that a single rename publishes a complete installation.
      supervisor = new Supervisor(join(cache, "partial-"));
      const installed = await install({ supervisor, env, onProgress, signal });
      requireAll(join(installed, "bin"), "the installation");
      await publish(installed, target);
      onProgress(`installed in ${target}`);
      return requireAll(join(target, "bin"), "the cache");
    } catch (error) {
      signal?.throwIfAborted();
      onProgress(`${name} failed`);
      failures.push(`${name} failed: ${messageOf(error)}`);
    } finally {
      await supervisor?.close();
    }
  }
  throw new Error(advice(failures));
}

function cacheFolder(env: NodeJS.ProcessEnv): string {
  if (env.UNMOOR_CACHE_DIR) return resolve(env.UNMOOR_CACHE_DIR);
  const base = env.XDG_CACHE_HOME;
  return join(base && isAbsolute(base) ? base : join(env.HOME ?? homedir(), ".cache"), "unmoor");
}

async function publish(installed: string, target: string): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await rename(installed, target);
    } catch (error) {
      // Another process was quicker, and may be running its copy already.
      if (locateAll([join(target, "bin")])) return;
      if (attempt > 1) throw error;
      // Somebody has deleted a part of an earlier installation.
      await rm(target, { recursive: true, force: true });
    }
  }
}

function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

function locate(name: string, folders: string[]): string | undefined {
  return folders.map((folder) => join(folder, name)).find(isProgram);
}

function locateAll(folders: string[]): Binaries | undefined {
  const entries = NAMES.map((name) => [name, locate(name, folders)]);
  return entries.every(([, file]) => file) ? (Object.fromEntries(entries) as Binaries) : undefined;
}

function requireAll(folder: string, origin: string): Binaries {
  const found = locateAll([folder]);
  if (found) return found;
  const missing = NAMES.filter((name) => !locate(name, [folder]));
  throw new Error(`${origin} (${folder}) has no executable ${missing.join(", ")}`);
}

function advice(failures: string[]): string {
  return [
    "the local control plane needs etcd, kube-apiserver and kube-controller-manager, and they could not be installed.",
    ...failures,
    "Do one of these:",
    `  - Put one of ${CONDA_TOOLS.join(", ")} on PATH and run this again. It will install`,
    `    ${CONDA_PACKAGES.join(" and ")} from conda-forge.`,
    "  - Put the three programs in one folder, and set UNMOOR_KUBE_BIN to that folder.",
    "  - Use a throwaway kind cluster instead:",
    "      kind create cluster --name unmoor --kubeconfig kind.kubeconfig",
    "      unmoor demo --kubeconfig kind.kubeconfig    (in a clone: npm start -- --kubeconfig kind.kubeconfig)",
  ].join("\n");
}
