import { readFileSync } from "node:fs";
import type { Agent, OutgoingHttpHeaders } from "node:http";
import { type RequestOptions, Agent as TlsAgent } from "node:https";
import { createSecureContext } from "node:tls";
import type { KubeConfig } from "@kubernetes/client-node";
import { getProxyForUrl } from "proxy-from-env";
import { closeIdle } from "../http/agent.ts";
import { digest } from "../json.ts";
import type { PluginCredential } from "./exec-plugin.ts";
import type { Connection } from "./kubeconfig.ts";

/** What a request needs to be let in. The agent keeps its connections alive. */
export interface Access {
  agent: Agent;
  headers: OutgoingHttpHeaders;
  options: RequestOptions;
}

/** How often token and certificate files are read again. */
const REFRESH_MS = 30_000;

export class Credentials {
  readonly #connection: Connection;
  readonly #pluginTimeoutMs: number;
  #config?: KubeConfig;
  #issued?: PluginCredential;
  #plugin?: AbortController;
  #access?: Promise<Access>;
  #refreshAt = 0;
  #pool?: { agent: Agent; identity: string };

  constructor(connection: Connection, pluginTimeoutMs: number) {
    // Sending a request as somebody with other rights than intended is worse than refusing.
    const unsupported = ["as-groups", "as-uid", "as-user-extra"].find((field) => connection.user[field]);
    if (unsupported) throw new Error(`the kubeconfig field ${unsupported} is not supported`);
    this.#connection = connection;
    this.#pluginTimeoutMs = pluginTimeoutMs;
  }

  /** Concurrent callers share one refresh, and so one plugin process. */
  access(): Promise<Access> {
    if (!this.#access || Date.now() >= this.#refreshAt) {
      this.#refreshAt = Number.POSITIVE_INFINITY;
      this.#access = this.#refresh();
      this.#access.catch(() => {
        this.#access = undefined;
      });
    }
    return this.#access;
  }

  /** After a 401. What a plugin issued is dropped even if it has not expired. */
  reject(access: Promise<Access>): void {
    if (this.#access !== access) return;
    this.#access = undefined;
    this.#config = undefined;
    this.#issued = undefined;
  }

  close(): void {
    this.#plugin?.abort();
    this.#pool?.agent.destroy();
  }

  async #refresh(): Promise<Access> {
    const issued = await this.#issue();
    const { cluster, user } = this.#connection;
    const resolved = { cluster: withProxy(cluster), user: { ...certificateFields(issued), ...user, exec: null } };
    const plain = plainOptions(resolved);
    const applied: RequestOptions = plain ?? {};
    if (!plain) {
      this.#config ??= await loadKubeConfig(resolved);
      await this.#config.applyToHTTPSOptions(applied);
    }
    const { agent, headers: given, ...options } = applied;
    const headers = { ...(given as OutgoingHttpHeaders) };
    const { tokenFile } = user;
    const token = tokenFile ? readFileSync(String(tokenFile), "utf8").trim() : issued?.token;
    if (token) headers.Authorization = `Bearer ${token}`;
    const { ca, cert, key, ...rest } = options;
    const identity = digest([ca, cert, key].map(String));
    if (this.#pool?.identity !== identity) {
      // Given the certificates themselves, Node would parse them for each connection and copy them for each request.
      const fresh =
        (agent as Agent | undefined) ?? new TlsAgent({ secureContext: createSecureContext({ ca, cert, key }) });
      // Open connections present the old certificate. Busy ones finish; idle ones close now.
      if (this.#pool) closeIdle(Object.assign(this.#pool.agent, { keepAlive: false }));
      // KubeConfig's agent is the one that knows about proxies; it only lacks keep-alive.
      this.#pool = { agent: Object.assign(fresh, { keepAlive: true }), identity };
    }
    this.#refreshAt = Math.min(Date.now() + REFRESH_MS, expiryOf(issued));
    return { agent: this.#pool.agent, headers, options: plain ? rest : options };
  }

  /** As in kubectl, a plugin runs only when the kubeconfig has no token, and again only when its answer is stale. */
  async #issue(): Promise<PluginCredential | undefined> {
    const { cluster, user } = this.#connection;
    if (!user.exec || user.token || user.tokenFile) return undefined;
    if (!this.#issued || Date.now() >= expiryOf(this.#issued)) {
      this.#plugin = new AbortController();
      const limits = { timeoutMs: this.#pluginTimeoutMs, signal: this.#plugin.signal };
      const { runExecPlugin } = await import("./exec-plugin.ts");
      limits.signal.throwIfAborted();
      this.#issued = await runExecPlugin(user.exec, cluster, limits);
      this.#config = undefined;
    }
    return this.#issued;
  }
}

function expiryOf(issued: PluginCredential | undefined): number {
  return Date.parse(issued?.expirationTimestamp ?? "") || Number.POSITIVE_INFINITY;
}

function certificateFields({ clientCertificateData, clientKeyData }: PluginCredential = {}): Connection["user"] {
  if (!clientCertificateData || !clientKeyData) return {};
  return { "client-certificate-data": btoa(clientCertificateData), "client-key-data": btoa(clientKeyData) };
}

type Resolved = Pick<Connection, "cluster" | "user">;

function withProxy(cluster: Connection["cluster"]): Connection["cluster"] {
  const loopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(cluster.server).hostname);
  return { ...cluster, "proxy-url": cluster["proxy-url"] || (loopback ? undefined : getProxyForUrl(cluster.server)) };
}

/** A token or certificate over direct TLS, as in every Pod. Loading KubeConfig for it would cost a third of a cold start. */
function plainOptions({ cluster, user }: Resolved): RequestOptions | undefined {
  const special =
    cluster["proxy-url"] || ["auth-provider", "username", "as", "token-file"].some((field) => user[field]);
  if (special || !cluster.server.startsWith("https:")) return undefined;
  const pem = (section: Connection["user"], field: string): Buffer | undefined => {
    const data = section[`${field}-data`];
    if (data) return Buffer.from(String(data), "base64");
    return section[field] ? readFileSync(String(section[field])) : undefined;
  };
  const tls = {
    ca: pem(cluster, "certificate-authority"),
    cert: pem(user, "client-certificate"),
    key: pem(user, "client-key"),
    ...(cluster["tls-server-name"] ? { servername: String(cluster["tls-server-name"]) } : {}),
    ...(cluster["insecure-skip-tls-verify"] === true ? { rejectUnauthorized: false } : {}),
  };
  return { ...tls, headers: user.token ? { Authorization: `Bearer ${user.token}` } : {} };
}

async function loadKubeConfig({ cluster, user }: Resolved): Promise<KubeConfig> {
  // Imported late and by its file: the package's index costs most of a second.
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  // KubeConfig takes plain HTTP, as `kubectl proxy` speaks it, only with this switch.
  const plain = cluster.server.startsWith("http:") ? { "insecure-skip-tls-verify": true } : {};
  const config = new KubeConfig();
  config.loadFromString(
    JSON.stringify({
      clusters: [{ name: "it", cluster: { ...cluster, ...plain } }],
      users: [{ name: "it", user }],
      contexts: [{ name: "it", context: { cluster: "it", user: "it" } }],
      "current-context": "it",
    }),
  );
  return config;
}
