import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { isRecord, type JsonObject, tryParseJson } from "../json.ts";
import { messageOf } from "../text.ts";

export interface ConnectionOptions {
  /** A file. Otherwise `KUBECONFIG`, then `~/.kube/config`, then the Pod's service account. */
  kubeconfig?: string;
  context?: string;
  env?: NodeJS.ProcessEnv;
  /** Where the Pod's service account is mounted, if not in the usual place. */
  serviceAccountFolder?: string;
}

/** One context of a kubeconfig, in the file's own spelling, with absolute paths. */
export interface Connection {
  cluster: JsonObject & { server: string };
  user: JsonObject;
  namespace: string;
}

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const PATH_FIELDS = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

/**
 * Picks the connection as kubectl does. KubeConfig's own loader is not used: it refuses names that repeat across
 * files, drops `tokenFile`, and falls back to localhost:8080 when it finds nothing.
 */
export async function findConnection(options: ConnectionOptions = {}): Promise<Connection> {
  const { env = process.env, serviceAccountFolder = SERVICE_ACCOUNT } = options;
  const listed = env.KUBECONFIG ? env.KUBECONFIG.split(delimiter) : [join(env.HOME ?? homedir(), ".kube", "config")];
  const files = options.kubeconfig ? [options.kubeconfig] : listed.filter((file) => existsSync(file));
  if (files.length > 0) return selectContext(await Promise.all(files.map(readKubeconfig)), options.context);
  if (env.KUBERNETES_SERVICE_HOST && !env.KUBECONFIG && !options.context) return inCluster(env, serviceAccountFolder);
  throw new Error(`no kubeconfig at ${listed.join(" or ")}; pass --kubeconfig or set KUBECONFIG`);
}

interface Kubeconfig {
  file: string;
  content: JsonObject;
}

async function readKubeconfig(file: string): Promise<Kubeconfig> {
  try {
    const text = readFileSync(file, "utf8");
    // Pretty errors quote the offending line, which may hold a token.
    const content: unknown = tryParseJson(text) ?? (await import("yaml")).parse(text, { prettyErrors: false }) ?? {};
    if (!isRecord(content)) throw new Error("it is not a mapping");
    return { file, content };
  } catch (cause) {
    throw new Error(`cannot read kubeconfig ${file}: ${messageOf(cause)}`, { cause });
  }
}

function selectContext(configs: Kubeconfig[], wanted: string | undefined): Connection {
  const where = `kubeconfig ${configs.map(({ file }) => file).join(delimiter)}`;
  const entry = (section: "context" | "cluster" | "user", name: unknown): JsonObject => {
    for (const { file, content } of configs) {
      const entries = content[`${section}s`];
      const found: unknown = Array.isArray(entries) ? entries.find((item) => item?.name === name) : undefined;
      if (isRecord(found)) return withAbsolutePaths(found[section], dirname(file));
    }
    throw new Error(`${where} has no ${section} named ${JSON.stringify(name)}`);
  };
  const name = wanted ?? configs.map(({ content }) => content["current-context"]).find(Boolean);
  if (!name) throw new Error(`${where} has no current context; pass --context`);
  const context = entry("context", name);
  const cluster = entry("cluster", context.cluster);
  const { server } = cluster;
  if (typeof server !== "string" || !/^https?:\/\//.test(server) || !URL.canParse(server)) {
    throw new Error(`${where}: cluster ${JSON.stringify(context.cluster)} needs an http(s) server URL`);
  }
  return {
    cluster: { ...cluster, server },
    user: context.user ? entry("user", context.user) : {},
    namespace: String(context.namespace || "default"),
  };
}

function withAbsolutePaths(section: unknown, folder: string): JsonObject {
  const result = isRecord(section) ? { ...section } : {};
  for (const field of PATH_FIELDS) {
    const path = result[field];
    if (typeof path === "string" && path) result[field] = resolve(folder, path);
  }
  const { exec } = result;
  if (isRecord(exec) && typeof exec.command === "string" && /[\\/]/.test(exec.command)) {
    result.exec = { ...exec, command: resolve(folder, exec.command) };
  }
  return result;
}

function inCluster(env: NodeJS.ProcessEnv, folder: string): Connection {
  const host = String(env.KUBERNETES_SERVICE_HOST);
  const namespaceFile = join(folder, "namespace");
  return {
    cluster: {
      server: `https://${host.includes(":") ? `[${host}]` : host}:${env.KUBERNETES_SERVICE_PORT ?? 443}`,
      "certificate-authority": join(folder, "ca.crt"),
    },
    user: { tokenFile: join(folder, "token") },
    namespace: existsSync(namespaceFile) ? readFileSync(namespaceFile, "utf8").trim() : "default",
  };
}
