import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, inject } from "vitest";
import { requests } from "../../infra/testing/audit.ts";
import type { TestCluster } from "../../infra/testing/cluster.ts";
import type { Manifest } from "../../shared/kube/objects.ts";
import { runCli, startCli, type TestProcess } from "./process.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const HOME = "unmoor-system";

const scratch = mkdtempSync(join(tmpdir(), "unmoor-test-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** What `unmoor manifests` prints, from the repository's root. */
export async function printManifests(target: string, args: string[]): Promise<string> {
  const options = { cwd: ROOT, env: { XDG_STATE_HOME: scratch } };
  const { code, stdout, stderr } = await runCli(["manifests", ...args, "--target", target, "--image", "u:1"], options);
  if (code !== 0) throw new Error(stderr);
  return stdout;
}

export function findKubectl(): string | undefined {
  const folders = [dirname(inject("binaries")["kube-apiserver"]), ...(process.env.PATH ?? "").split(delimiter)];
  return folders.map((folder) => join(folder, "kubectl")).find((file) => existsSync(file));
}

/** The Pod template of a Deployment or a Knative Service. */
export function templateOf(manifests: readonly Manifest[], part: string) {
  return manifests.find(({ metadata, spec }) => metadata.name === part && spec?.template).spec.template;
}

/** As the kubelet would get it for a projected volume. */
export async function tokenOf(k8s: TestCluster, namespace: string, name: string, audience: string): Promise<string> {
  const { status } = await k8s.client.transport.request({
    method: "POST",
    path: `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`,
    body: { apiVersion: "authentication.k8s.io/v1", kind: "TokenRequest", spec: { audiences: [audience] } },
  });
  return status.token;
}

export interface PodOptions {
  /** What Knative would add. */
  env?: Record<string, string>;
  /** Replaces the cluster's address of the sink. */
  sink?: (address: string) => string;
  extraArgs?: string[];
}

export interface Pod {
  process: TestProcess;
  url: string;
}

/**
 * Runs a part's container as a process, with its own arguments, environment, volume and ServiceAccount. Only ports,
 * addresses and paths are changed.
 */
export async function startPod(
  k8s: TestCluster,
  manifests: readonly Manifest[],
  part: string,
  { env, sink, extraArgs = [] }: PodOptions = {},
): Promise<Pod> {
  const { serviceAccountName: name, containers, volumes = [] } = templateOf(manifests, part).spec;
  const [container] = containers;
  const root = mkdtempSync(join(scratch, "pod-"));
  for (const { name: volume, mountPath } of container.volumeMounts ?? []) {
    const { projected, secret } = volumes.find((each) => each.name === volume);
    const write = (file, content) => writeFileSync(join(root, mountPath, file), content);
    mkdirSync(join(root, mountPath));
    for (const { serviceAccountToken: token } of projected?.sources ?? []) {
      write(token.path, await tokenOf(k8s, HOME, name, token.audience));
    }
    const { data = {} } = manifests.find((it) => it.kind === "Secret" && it.metadata.name === secret?.secretName) ?? {};
    for (const [file, content] of Object.entries(data)) write(file, Buffer.from(content, "base64"));
  }

  const args = container.args.map((arg: string) =>
    arg
      .replaceAll("$$", "$")
      .replace(/^--host=.*/, "--host=127.0.0.1")
      .replace(/^(--(\w+-)?port)=.*/, "$1=0")
      .replace(/^--(webhook-cert-dir|pass-journal)=/, (flag) => flag + root)
      .replace(/^\/functions\//, ROOT)
      .replace(/^--sink=(.*)/, (_, address) => `--sink=${sink(address)}`),
  );
  // The watcher finds this path by itself in a container.
  if (existsSync(join(root, "oidc/token"))) args.push(`--sink-token-file=${root}/oidc/token`);
  const process = startCli([...args, ...extraArgs], {
    env: {
      ...Object.fromEntries((container.env ?? []).map((variable) => [variable.name, variable.value])),
      ...{ PORT: "0", KUBECONFIG: await k8s.plane.kubeconfigFor({ namespace: HOME, name }), XDG_STATE_HOME: root },
      ...env,
    },
  });
  return { process, url: String((await process.waitForLog("listening")).url) };
}

/**
 * The deployment's requests that were refused. Whatever one's rights, nothing can be made in a terminating namespace,
 * as an Event is, or a child by a slow pass that began before the deletion.
 */
export async function refusals(k8s: TestCluster): Promise<string[]> {
  const ours = (await requests(k8s.plane)).filter(({ user }) => user.startsWith(`system:serviceaccount:${HOME}:`));
  if (ours.length === 0) throw new Error("the deployment's accounts have made no request");
  const refused = ours.filter(
    ({ code, message }) => code === 403 && !message?.includes("because it is being terminated"),
  );
  return [...new Set(refused.map(({ user, verb, uri, message }) => `${user} ${verb} ${uri}: ${message}`))];
}
