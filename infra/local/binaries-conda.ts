import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Installation } from "./binaries.ts";

export const KUBERNETES_MINOR = "1.34";
export const CONDA_PACKAGES = ["etcd", `kubernetes-server=${KUBERNETES_MINOR}`];
/** In order of preference. */
export const CONDA_TOOLS = ["micromamba", "mamba", "conda", "pixi"] as const;

const PROGRESS_MS = 10_000;

export async function installWithConda(
  tool: (typeof CONDA_TOOLS)[number],
  command: string,
  { supervisor, env, onProgress, signal }: Installation,
): Promise<string> {
  const { args, prefix } = tool === "pixi" ? await forPixi(supervisor.folder) : forConda(supervisor.folder);
  onProgress(`installing etcd and Kubernetes ${KUBERNETES_MINOR} from conda-forge with ${tool} (first run only)`);
  signal?.throwIfAborted();
  // The environment is about to move, so conda need not add it to the user's list.
  const settings = { CONDA_REGISTER_ENVS: "false", NO_COLOR: "1" };
  const program = supervisor.run(tool, command, args, { ...env, ...settings });
  const started = Date.now();
  const ticker = setInterval(() => {
    onProgress(`${tool} is still at work (${Math.round((Date.now() - started) / 1000)} s)`);
  }, PROGRESS_MS);
  const abandon = (): void => void program.kill();
  signal?.addEventListener("abort", abandon);
  const { code, how } = await program.exited;
  clearInterval(ticker);
  signal?.removeEventListener("abort", abandon);
  if (code !== 0) throw program.failure(how);
  return prefix;
}

function forConda(folder: string): { args: string[]; prefix: string } {
  const prefix = join(folder, "environment");
  const channel = ["--override-channels", "--channel", "conda-forge"];
  return { prefix, args: ["create", "--yes", "--prefix", prefix, ...channel, ...CONDA_PACKAGES] };
}

async function forPixi(folder: string): Promise<{ args: string[]; prefix: string }> {
  const system = process.platform === "darwin" ? "osx" : process.platform;
  const machines: Record<string, string> = { x64: "64", arm64: system === "osx" ? "arm64" : "aarch64" };
  const manifest = [
    "[workspace]",
    'name = "unmoor"',
    'channels = ["conda-forge"]',
    `platforms = ["${system}-${machines[process.arch] ?? process.arch}"]`,
    "[dependencies]",
    'etcd = "*"',
    `kubernetes-server = "${KUBERNETES_MINOR}.*"`,
  ];
  await writeFile(join(folder, "pixi.toml"), `${manifest.join("\n")}\n`);
  // The user's settings may keep environments somewhere else.
  await mkdir(join(folder, ".pixi"));
  await writeFile(join(folder, ".pixi", "config.toml"), "detached-environments = false\n");
  return {
    prefix: join(folder, ".pixi", "envs", "default"),
    args: ["install", "--manifest-path", join(folder, "pixi.toml")],
  };
}
