import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { chmod, mkdir, rename } from "node:fs/promises";
import { join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../shared/text.ts";
import type { Installation } from "./binaries.ts";
import { KUBERNETES_MINOR } from "./binaries-conda.ts";

/** Where one program is published. */
export interface Release {
  name: string;
  url: string;
  /** A bare SHA-256 digest, or a list as `sha256sum` writes it. */
  checksumUrl: string;
  /** The program's path inside the download, if that is a gzipped tar archive. */
  member?: string;
}

const KUBERNETES_VERSION = `v${KUBERNETES_MINOR}.3`;
const ETCD_VERSION = "v3.6.5";
const ARCHITECTURES: Record<string, string> = { x64: "amd64", arm64: "arm64", s390x: "s390x" };
const SILENCE_MS = 60_000;

/** Kubernetes publishes its servers for Linux alone. */
export function officialReleases(platform: string = process.platform, arch: string = process.arch): Release[] {
  const architecture = ARCHITECTURES[arch];
  if (platform !== "linux" || !architecture) return [];
  const etcd = `https://github.com/etcd-io/etcd/releases/download/${ETCD_VERSION}`;
  const archive = `etcd-${ETCD_VERSION}-linux-${architecture}`;
  return [
    { name: "etcd", url: `${etcd}/${archive}.tar.gz`, checksumUrl: `${etcd}/SHA256SUMS`, member: `${archive}/etcd` },
    ...["kube-apiserver", "kube-controller-manager"].map((name) => {
      const url = `https://dl.k8s.io/release/${KUBERNETES_VERSION}/bin/linux/${architecture}/${name}`;
      return { name, url, checksumUrl: `${url}.sha256` };
    }),
  ];
}

export async function downloadReleases(releases: readonly Release[], installation: Installation): Promise<string> {
  const { supervisor, onProgress } = installation;
  const prefix = join(supervisor.folder, "releases");
  await mkdir(join(prefix, "bin"), { recursive: true });
  for (const release of releases) {
    onProgress(`downloading ${release.url}`);
    const file = join(supervisor.folder, `${release.name}.download`);
    await downloadVerified(release, file, installation);
    if (release.member) {
      const tar = supervisor.run("tar", "tar", ["-xzf", file, "--no-same-owner", release.member]);
      const { code, how } = await tar.exited;
      if (code !== 0) throw tar.failure(how);
    }
    const program = join(prefix, "bin", release.name);
    await rename(release.member ? join(supervisor.folder, release.member) : file, program);
    await chmod(program, 0o755);
  }
  return prefix;
}

async function downloadVerified(release: Release, file: string, { onProgress, signal }: Installation): Promise<void> {
  const expected = await publishedChecksum(release, signal);
  const hash = createHash("sha256");
  let received = 0;
  let quartersShown = 0;
  await pipeline(async function* () {
    for await (const { chunk, total } of fetchChunks(release.url, signal)) {
      hash.update(chunk);
      received += chunk.length;
      const quarters = total ? Math.floor((received / total) * 4) : 0;
      if (quarters > quartersShown) onProgress(`${release.name}: ${quarters * 25}% of ${Math.ceil(total / 1e6)} MB`);
      quartersShown = quarters;
      yield chunk;
    }
  }, createWriteStream(file));
  const actual = hash.digest("hex");
  if (actual !== expected) throw new Error(`${release.url} has SHA-256 ${actual}, but ${expected} was published`);
}

async function publishedChecksum({ url, checksumUrl }: Release, signal?: AbortSignal): Promise<string> {
  const chunks: Uint8Array[] = [];
  for await (const { chunk } of fetchChunks(checksumUrl, signal)) chunks.push(chunk);
  const wanted = posix.basename(url);
  for (const line of Buffer.concat(chunks).toString().split("\n")) {
    const [, digest, name = wanted] = /^([0-9a-f]{64})(?:\s+\*?(\S+))?$/i.exec(line.trim()) ?? [];
    if (digest && name === wanted) return digest.toLowerCase();
  }
  throw new Error(`${checksumUrl} has no checksum for ${wanted}`);
}

/** A slow download may take any time. It fails only when nothing arrives for a while. */
async function* fetchChunks(url: string, signal?: AbortSignal): AsyncGenerator<{ chunk: Uint8Array; total: number }> {
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(new Error(`nothing came for ${SILENCE_MS / 1000} s`)), SILENCE_MS);
  try {
    const response = await fetch(url, { signal: AbortSignal.any([silence.signal, ...(signal ? [signal] : [])]) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const total = Number(response.headers.get("content-length"));
    for await (const chunk of response.body ?? []) {
      timer.refresh();
      yield { chunk, total };
    }
  } catch (error) {
    // fetch says only "fetch failed" or "terminated", and keeps the reason in the cause.
    const reason = error instanceof TypeError && error.cause ? error.cause : error;
    throw new Error(`cannot download ${url}: ${messageOf(reason)}`, { cause: error });
  } finally {
    clearTimeout(timer);
    silence.abort();
  }
}
