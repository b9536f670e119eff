import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { ConnectionLimit, StaleConnectionError, sendRequest } from "../http/index.ts";
import { isRecord, type JsonObject, tryParseJson, valueAt } from "../json.ts";
import { messageOf } from "../text.ts";
import { type AuthOptions, Credentials } from "./credentials.ts";
import { ApiError, PlainNotFoundError, UnreachableError } from "./errors.ts";
import type { Connection } from "./kubeconfig.ts";

export interface ApiRequest {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Its segments are already escaped. */
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  accept?: string;
  contentType?: string;
  body?: unknown;
  /** Turns the body into text. The default is JSON. */
  serialize?(body: unknown): string;
  signal?: AbortSignal;
}

export interface TransportOptions {
  userAgent?: string;
  /** The limit for each attempt, from when it has a connection until the whole body or a stream's headers have come. */
  timeoutMs?: number;
  /** The limit for a kubeconfig's exec plugin, which may be waiting for a person to log in. */
  pluginTimeoutMs?: number;
  /** Called right before each attempt, which it can prevent by throwing. */
  beforeSend?(): void;
  onExchange?(exchange: ApiExchange): void;
}

/** One attempt, up to its whole answer or a stream's headers. */
export interface ApiExchange {
  /** The method, or WATCH. */
  verb: string;
  path: string;
  /** Absent when no answer came. */
  status?: number;
  /** On the clock of `performance.now()`. */
  startedAt: number;
}

interface ApiResponse {
  status: number;
  message: IncomingMessage;
  /** Parsed if it is JSON. It is absent for a stream, which the caller reads from `message`. */
  body?: unknown;
}

/** A pass may read hundreds of children at once, and a load balancer may allow a client only 100 connections. */
export const MAX_CONNECTIONS = 32;
const MAX_ATTEMPTS = 5;
const MAX_RETRY_AFTER_S = 10;

/** HTTP to one API server: credentials, a bounded number of kept-alive connections, timeouts and Retry-After. */
export class Transport {
  readonly server: URL;
  readonly #credentials: Credentials;
  readonly #options: TransportOptions;
  readonly #limit = new ConnectionLimit(MAX_CONNECTIONS);

  constructor(connection: Connection, options: TransportOptions = {}) {
    this.server = new URL(connection.cluster.server);
    this.#credentials = new Credentials(connection, options.pluginTimeoutMs ?? 60_000);
    this.#options = options;
  }

  /** The parsed body, or its text if it is not JSON. Throws ApiError or UnreachableError. */
  async request<T = unknown>(request: ApiRequest): Promise<T> {
    return (await unlessAborted(this.#send(request, false), request.signal)).body as T;
  }

  /** Refuses anything but a JSON object that passes `isExpected`, so that a proxy's page is not taken for an empty list. */
  async requestObject<T>(request: ApiRequest, isExpected: (body: JsonObject) => boolean = () => true): Promise<T> {
    const body = await this.request(request);
    if (isRecord(body) && isExpected(body)) return body as T;
    throw new UnreachableError(`the answer from ${this.server.origin} to ${request.path} is not what was asked for`);
  }

  /** The open response, which does not count towards the bound on connections. The caller must notice if it stalls. */
  async stream(request: ApiRequest): Promise<IncomingMessage> {
    const { status, message } = await unlessAborted(this.#send(request, true), request.signal);
    if (status === 200) return message;
    throw new UnreachableError(`the answer from ${this.server.origin} to ${request.path} is ${status}, and no stream`);
  }

  /** Fails the requests that are waiting or in flight. Later ones open new connections. */
  close(): void {
    this.#limit.cancelWaiting(new UnreachableError(`the client for ${this.server.origin} was closed`));
    this.#credentials.close();
  }

  /** Repeats a request after a stale connection, a first 401, or a 429. */
  async #send(request: ApiRequest, streaming: boolean): Promise<ApiResponse> {
    const { method = "GET", path, signal } = request;
    let refreshed = false;
    for (let attempt = 1; ; attempt++) {
      const credentials = this.#credentials.current();
      const auth = await credentials.catch((cause: unknown) => {
        throw new UnreachableError(`no credentials for ${this.server.origin}: ${messageOf(cause).trim()}`, { cause });
      });
      const send = (): Promise<ApiResponse> => this.#attempt(request, auth, streaming);
      const response = await (streaming ? send() : this.#limit.run(send)).catch((error: unknown) => {
        const stale = error instanceof UnreachableError && error.cause instanceof StaleConnectionError;
        // A POST may have arrived, and unlike other writes it has no precondition that would stop a second one.
        if (!stale || method === "POST" || attempt >= MAX_ATTEMPTS) throw error;
      });
      if (!response) continue;
      const { status, message, body } = response;
      if (status < 300) return response;
      if (status === 401 && !refreshed) {
        refreshed = true;
        this.#credentials.invalidate(credentials);
      } else if (status === 429 && attempt < MAX_ATTEMPTS) {
        const seconds = Math.min(Number(message.headers["retry-after"]) || 1, MAX_RETRY_AFTER_S);
        await delay(seconds * (1000 + Math.random() * 200), undefined, { signal });
      } else if (status === 404 && valueAt(body, ["kind"]) !== "Status") {
        const what = `the answer from ${this.server.origin} to ${method} ${path} is a 404 without a Kubernetes Status`;
        throw new PlainNotFoundError(`${what}; a gateway may have lost its route to the API server`);
      } else {
        throw new ApiError(status, `${method} ${path}`, body);
      }
    }
  }

  async #attempt(request: ApiRequest, auth: AuthOptions, streaming: boolean): Promise<ApiResponse> {
    const { method = "GET", path, signal, accept = "application/json", contentType = "application/json" } = request;
    const { userAgent = "unmoor", timeoutMs = 15_000, beforeSend, onExchange } = this.#options;
    const body = (request.serialize ?? JSON.stringify)(request.body) as string | undefined;
    const headers = { "user-agent": userAgent, ...auth.headers, accept, "content-type": body && contentType };
    const fullPath = `${this.server.pathname.replace(/\/$/, "")}${path}${queryOf(request)}`;
    const outgoing = { ...auth, method, path: fullPath, headers, body, timeoutMs, signal };
    signal?.throwIfAborted();
    beforeSend?.();
    const exchange = { verb: streaming ? "WATCH" : method, path, startedAt: performance.now() };
    try {
      const response = await sendRequest(this.server, outgoing, (message) => readResponse(message, streaming));
      onExchange?.({ ...exchange, status: response.status });
      return response;
    } catch (cause) {
      signal?.throwIfAborted();
      onExchange?.(exchange);
      const why = `cannot reach the API server at ${this.server.origin}: ${messageOf(cause)}`;
      throw new UnreachableError(why, { cause });
    }
  }
}

function queryOf({ query = {} }: ApiRequest): string {
  const pairs = Object.entries(query).flatMap(([key, value = ""]) =>
    value === "" ? [] : `${key}=${encodeURIComponent(value)}`,
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

async function readResponse(message: IncomingMessage, streaming: boolean): Promise<ApiResponse> {
  const status = message.statusCode ?? 0;
  if (streaming && status === 200) return { status, message };
  const body = await text(message);
  return { status, message, body: tryParseJson(body) ?? body };
}

/** Rejects on abort at once, even while the request waits for credentials or a connection. */
function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    void work.then(resolve, reject).then(() => signal.removeEventListener("abort", abort));
  });
}
