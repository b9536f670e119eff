import { readFileSync } from "node:fs";
import type { Agent, OutgoingHttpHeaders } from "node:http";
import type { RequestOptions } from "node:https";
import type { KubeConfig } from "@kubernetes/client-node";
import { getProxyForUrl } from "proxy-from-env";
import { digest, isRecord, type JsonObject } from "../json.ts";
import type { Connection } from "./kubeconfig.ts";

/** What a request needs to be let in. The agent keeps its connections alive. */
export interface Access {
  agent: Agent;
  headers: OutgoingHttpHeaders;
  options: RequestOptions;
}

/** Exec plugins without an expiry run at every refresh, so refreshes are spaced out. */
const REFRESH_MS = 30_000;

export class Credentials {
  readonly #connection: Connection;
  #config?: Promise<KubeConfig>;
  #access?: Promise<Access>;
  #refreshAt = 0;
  #pool?: { agent: Agent; identity: string };

  constructor(connection: Connection) {
    // Sending a request as somebody with other rights than intended is worse than refusing.
    const unsupported = ["as-groups", "as-uid", "as-user-extra"].find((field) => connection.user[field]);
    if (unsupported) throw new Error(`the kubeconfig field ${unsupported} is not supported`);
    this.#connection = connection;
  }

  /** Concurrent callers share one refresh, and so one plugin process. */
  access(): Promise<Access> {
    if (!this.#access || Date.now() >= this.#refreshAt) {
      this.#refreshAt = Date.now() + REFRESH_MS;
      this.#access = this.#refresh();
      this.#access.catch(() => {
        this.#access = undefined;
      });
    }
    return this.#access;
  }

  /** After a 401. KubeConfig would keep an unexpired plugin token, so it is dropped too. */
  reject(access: Promise<Access>): void {
    if (this.#access !== access) return;
    this.#access = undefined;
    this.#config = undefined;
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #refresh(): Promise<Access> {
    this.#config ??= loadKubeConfig(this.#connection);
    const applied: RequestOptions = {};
    await (await this.#config).applyToHTTPSOptions(applied);
    const { agent, headers: given, ...options } = applied;
    const headers = { ...(given as OutgoingHttpHeaders) };
    const { tokenFile } = this.#connection.user;
    if (typeof tokenFile === "string") headers.Authorization = `Bearer ${readFileSync(tokenFile, "utf8").trim()}`;
    const identity = digest([options.ca, options.cert, options.key].map(String));
    if (this.#pool?.identity !== identity) {
      // Open connections present the old certificate. Busy ones finish; idle ones close now.
      for (const socket of Object.values(this.#pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
      // KubeConfig's agent is the one that knows about proxies; it only lacks keep-alive.
      this.#pool = { agent: Object.assign(agent as Agent, { keepAlive: true }), identity };
    }
    return { agent: this.#pool.agent, headers, options };
  }
}

async function loadKubeConfig({ cluster, user }: Connection): Promise<KubeConfig> {
  // Imported late and by its file: the package's index costs most of a second.
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const { protocol, hostname } = new URL(cluster.server);
  const loopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
  const proxy = cluster["proxy-url"] || (loopback ? undefined : getProxyForUrl(cluster.server));
  // KubeConfig takes plain HTTP, as `kubectl proxy` speaks it, only with this switch.
  const plain = protocol === "http:" ? { "insecure-skip-tls-verify": true } : {};
  const config = new KubeConfig();
  config.loadFromString(
    JSON.stringify({
      clusters: [{ name: "it", cluster: { ...cluster, ...plain, "proxy-url": proxy } }],
      users: [{ name: "it", user: { ...user, exec: isRecord(user.exec) ? withExecInfo(user.exec, cluster) : null } }],
      contexts: [{ name: "it", context: { cluster: "it", user: "it" } }],
      "current-context": "it",
    }),
  );
  return config;
}

/** Plugins choose their output version by this variable, which KubeConfig does not set. */
function withExecInfo(exec: JsonObject, cluster: JsonObject): JsonObject {
  const spec = { interactive: false, ...(exec.provideClusterInfo ? { cluster } : {}) };
  const value = JSON.stringify({ apiVersion: exec.apiVersion, kind: "ExecCredential", spec });
  return { ...exec, env: [...(Array.isArray(exec.env) ? exec.env : []), { name: "KUBERNETES_EXEC_INFO", value }] };
}
