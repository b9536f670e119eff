import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { setTimeout as delay } from "node:timers/promises";
import { isRecord, tryParseJson } from "../json.ts";
import { messageOf } from "../text.ts";
import { type Access, Credentials, closeIdle } from "./credentials.ts";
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

  constructor(connection: Connection, options: TransportOptions = {}) {
    const { userAgent = "unmoor", timeoutMs = 15_000, pluginTimeoutMs = 60_000 } = options;
    this.server = new URL(connection.cluster.server);
    this.#credentials = new Credentials(connection, pluginTimeoutMs);
    this.#userAgent = userAgent;
    this.#timeoutMs = timeoutMs;
    this.#hooks = options;
  }

  /** The parsed body, or its text if it is not JSON. Throws ApiError or UnreachableError. */
  async request<T = unknown>(request: ApiRequest): Promise<T> {
    return (await this.#send(request, false)).body as T;
  }

  /** Refuses anything but a JSON object, lest a proxy's login page be read as "there is nothing". */
  async requestObject<T>(request: ApiRequest): Promise<T> {
    const body = await this.request(request);
    if (isRecord(body)) return body as T;
    throw new UnreachableError(`the answer from ${this.server.origin} to ${request.path} is no Kubernetes object`);
  }

  /** The open response. Noticing that it has gone silent is up to the caller. */
  async stream(request: ApiRequest): Promise<IncomingMessage> {
    return (await this.#send(request, true)).response;
  }

  close(): void {
    this.#credentials.close();
  }

  async #send(request: ApiRequest, streaming: boolean): Promise<Exchange> {
    const step = `${request.method ?? "GET"} ${request.path}`;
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
      let exchange: Exchange;
      try {
        exchange = await this.#exchange(request, granted, streaming);
      } catch (cause) {
        request.signal?.throwIfAborted();
        this.#hooks.onExchange?.({ verb, path: request.path, startedAt });
        if (cause instanceof StaleConnection && request.method !== "POST" && attempt < MAX_ATTEMPTS) continue;
        throw new UnreachableError(`cannot reach the API server at ${this.server.origin}: ${messageOf(cause)}`, {
          cause,
        });
      }
      const { statusCode: status = 0, headers } = exchange.response;
      this.#hooks.onExchange?.({ verb, path: request.path, status, startedAt });
      if (status < 300) return exchange;
      if (status === 401 && !refreshed) {
        refreshed = true;
        this.#credentials.reject(access);
      } else if (status === 429 && attempt < MAX_ATTEMPTS) {
        const seconds = Math.min(Number(headers["retry-after"]) || 1, MAX_RETRY_AFTER_S);
        await delay(seconds * (1000 + Math.random() * 200), undefined, { signal: request.signal });
      } else {
        throw new ApiError(status, step, exchange.body);
      }
    }
  }

  #exchange(request: ApiRequest, { agent, headers, options }: Access, streaming: boolean): Promise<Exchange> {
    const payload = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const given = Object.entries(request.query ?? {}).filter(([, value]) => value !== undefined && value !== "");
    const query = new URLSearchParams(given.map(([key, value]): [string, string] => [key, String(value)])).toString();
    return new Promise((resolve, reject) => {
      const outgoing = (this.server.protocol === "http:" ? httpRequest : httpsRequest)(this.server, {
        ...options,
        agent,
        method: request.method,
        path: `${this.server.pathname.replace(/\/$/, "")}${request.path}${query && `?${query}`}`,
        signal: request.signal,
        headers: {
          ...headers,
          "user-agent": this.#userAgent,
          accept: request.accept ?? "application/json",
          ...(payload && {
            "content-type": request.contentType ?? "application/json",
            "content-length": payload.length,
          }),
        },
      });
      const fail = (error: NodeJS.ErrnoException): void => {
        clearTimeout(timer);
        const stale = outgoing.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
        reject(stale ? new StaleConnection(error.message) : error);
      };
      const timer = setTimeout(() => {
        fail(new Error(`no answer within ${this.#timeoutMs / 1000} s`));
        outgoing.destroy();
        // What silenced this connection has most likely silenced the idle ones too.
        closeIdle(agent);
      }, this.#timeoutMs);
      outgoing.on("error", fail).on("response", (response) => {
        response.on("error", fail);
        if (streaming && response.statusCode === 200) {
          clearTimeout(timer);
          return resolve({ response });
        }
        const chunks: Buffer[] = [];
        response.on("data", (chunk: Buffer) => chunks.push(chunk));
        response.on("end", () => {
          clearTimeout(timer);
          const text = Buffer.concat(chunks).toString();
          resolve({ response, body: tryParseJson(text) ?? text });
        });
      });
      outgoing.end(payload);
    });
  }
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

interface Exchange {
  response: IncomingMessage;
  body?: unknown;
}

/** The server closed a pooled connection just as it was picked. Writes carry preconditions, so repeating is safe. */
class StaleConnection extends Error {}
