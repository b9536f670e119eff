import type { Agent, IncomingMessage } from "node:http";
import { Agent as TlsAgent } from "node:https";
import { setTimeout as delay } from "node:timers/promises";
import type { ConnectionOptions } from "node:tls";
import { type AgentResponse, sendThroughAgent } from "../http/agent.ts";
import { type HttpRequest, Pool, StaleConnection } from "../http/pool.ts";
import { isRecord, tryParseJson } from "../json.ts";
import { messageOf } from "../text.ts";
import { type Access, Credentials } from "./credentials.ts";
import { ApiError, UnreachableError } from "./errors.ts";
import type { Connection } from "./kubeconfig.ts";

export interface ApiRequest {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Already escaped. */
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  accept?: string;
  contentType?: string;
  body?: unknown;
  /** For a POST: a second one would conflict with the first, as other writes do by their preconditions. */
  repeatable?: boolean;
  signal?: AbortSignal;
}

export interface TransportOptions {
  userAgent?: string;
  /** For each attempt: until the whole body has come, or a stream's headers. */
  timeoutMs?: number;
  /** For a kubeconfig's exec plugin, which may be waiting for a person to log in. */
  pluginTimeoutMs?: number;
  /** Called right before each attempt, which it can prevent by throwing. */
  beforeSend?(): void;
  onExchange?(exchange: Exchanged): void;
}

/** One attempt, up to its whole answer or a stream's headers. */
export interface Exchanged {
  /** The method, or WATCH. */
  verb: string;
  path: string;
  /** Absent when no answer came. */
  status?: number;
  /** By `performance.now()`. */
  startedAt: number;
}

const MAX_ATTEMPTS = 5;
const MAX_RETRY_AFTER_S = 10;

/** HTTP to one API server: credentials, kept-alive connections, timeouts and Retry-After. */
export class Transport {
  readonly server: URL;
  readonly #credentials: Credentials;
  readonly #userAgent: string;
  readonly #timeoutMs: number;
  readonly #hooks: Pick<TransportOptions, "beforeSend" | "onExchange">;
  readonly #basePath: string;
  /** Stands in for the credentials' agent, and is replaced with it when the certificate changes. */
  #direct?: { agent: Agent; pool: Pool };

  constructor(connection: Connection, options: TransportOptions = {}) {
    const { userAgent = "unmoor", timeoutMs = 15_000, pluginTimeoutMs = 60_000 } = options;
    this.server = new URL(connection.cluster.server);
    this.#basePath = this.server.pathname.replace(/\/$/, "");
    this.#credentials = new Credentials(connection, pluginTimeoutMs);
    this.#userAgent = userAgent;
    this.#timeoutMs = timeoutMs;
    this.#hooks = options;
  }

  /** The parsed body, or its text if it is not JSON. Throws ApiError or UnreachableError. */
  async request<T = unknown>(request: ApiRequest): Promise<T> {
    return bodyOf(await this.#send(request, false)) as T;
  }

  /** Refuses anything but a JSON object, lest a proxy's login page be read as "there is nothing". */
  async requestObject<T>(request: ApiRequest): Promise<T> {
    const body = await this.request(request);
    if (isRecord(body)) return body as T;
    throw new UnreachableError(`the answer from ${this.server.origin} to ${request.path} is no Kubernetes object`);
  }

  /** The open response. Noticing that it has gone silent is up to the caller. */
  async stream(request: ApiRequest): Promise<IncomingMessage> {
    const { stream, status } = await this.#send(request, true);
    if (stream) return stream;
    throw new UnreachableError(`the answer from ${this.server.origin} to ${request.path} is ${status}, and no stream`);
  }

  close(): void {
    this.#credentials.close();
    this.#direct?.pool.close();
  }

  async #send(request: ApiRequest, streaming: boolean): Promise<AgentResponse> {
    const verb = streaming ? "WATCH" : (request.method ?? "GET");
    let refreshed = false;
    for (let attempt = 1; ; attempt++) {
      const access = this.#credentials.access();
      const granted = await unlessAborted(access, request.signal).catch((cause: unknown) => {
        request.signal?.throwIfAborted();
        throw new UnreachableError(`no credentials for ${this.server.origin}: ${messageOf(cause).trim()}`, { cause });
      });
      this.#hooks.beforeSend?.();
      const startedAt = performance.now();
      let response: AgentResponse;
      try {
        response = await this.#exchange(request, granted, streaming);
      } catch (cause) {
        request.signal?.throwIfAborted();
        this.#hooks.onExchange?.({ verb, path: request.path, startedAt });
        const { repeatable = request.method !== "POST" } = request;
        if (cause instanceof StaleConnection && repeatable && attempt < MAX_ATTEMPTS) continue;
        throw new UnreachableError(`cannot reach the API server at ${this.server.origin}: ${messageOf(cause)}`, {
          cause,
        });
      }
      const { status, headers } = response;
      this.#hooks.onExchange?.({ verb, path: request.path, status, startedAt });
      if (status < 300) return response;
      if (status === 401 && !refreshed) {
        refreshed = true;
        this.#credentials.reject(access);
      } else if (status === 429 && attempt < MAX_ATTEMPTS) {
        const seconds = Math.min(Number(headers["retry-after"]) || 1, MAX_RETRY_AFTER_S);
        await delay(seconds * (1000 + Math.random() * 200), undefined, { signal: request.signal });
      } else {
        throw new ApiError(status, `${request.method ?? "GET"} ${request.path}`, bodyOf(response));
      }
    }
  }

  #exchange(request: ApiRequest, { agent, headers, options }: Access, streaming: boolean): Promise<AgentResponse> {
    const body = request.body === undefined ? undefined : JSON.stringify(request.body);
    const outgoing: HttpRequest = {
      method: request.method ?? "GET",
      path: `${this.#basePath}${request.path}${queryOf(request)}`,
      headers: {
        "user-agent": this.#userAgent,
        ...(headers as HttpRequest["headers"]),
        accept: request.accept ?? "application/json",
        "content-type": body && (request.contentType ?? "application/json"),
      },
      body,
      timeoutMs: this.#timeoutMs,
      signal: request.signal,
    };
    // A pool knows no proxy and no basic authentication, and sends only ASCII, which a user's name need not be.
    const direct =
      agent.constructor === TlsAgent && !options.auth && !this.server.username && !headers["Impersonate-User"];
    if (streaming || !direct) return sendThroughAgent(this.server, { ...options, agent }, outgoing, streaming);
    if (this.#direct?.agent !== agent) {
      this.#direct?.pool.retire();
      const tls = { ...(agent as TlsAgent).options, ...options } as ConnectionOptions;
      this.#direct = { agent, pool: new Pool(this.server, { tls: { ...tls, path: undefined } }) };
    }
    return this.#direct.pool.send(outgoing);
  }
}

function queryOf({ query }: ApiRequest): string {
  let text = "";
  for (const key in query) {
    const value = query[key];
    if (value !== undefined && value !== "") text += `${text ? "&" : "?"}${key}=${encodeURIComponent(value)}`;
  }
  return text;
}

function bodyOf({ body }: AgentResponse): unknown {
  const text = body.toString();
  return tryParseJson(text) ?? text;
}

/** Stops waiting, but leaves the work to the others who share it. */
function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort, { once: true });
    void work.then(resolve, reject).then(() => signal.removeEventListener("abort", abort));
  });
}
