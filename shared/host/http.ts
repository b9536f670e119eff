import { type Context, type Handler, Hono } from "hono";
import type { Logger } from "../log.ts";
import { messageOf, truncate } from "../text.ts";
import { RequestError, statusOf } from "./errors.ts";
import type { Gate } from "./gate.ts";
import { shareFor } from "./load.ts";

/** On a closed listener, how often a stranger's request may cost a probe of the API server, or a line in the log. */
const STRANGERS_MS = 1000;
const BODY_SECONDS = 20;

export interface AppOptions {
  log: Logger;
  /** Throws, with the cause, unless work can be done now. */
  ready(): void | Promise<void>;
  /** Aborted when shutdown begins. */
  stopping?: AbortSignal;
  /** Without it, anybody who can connect may call. */
  gate?: Gate;
  /** The most requests to work on at once. */
  maxRequests?: number;
}

/** What every listener has: probes, errors as JSON, and a closed door for browsers. */
export function createApp({ log, ready, stopping, gate }: AppOptions): Hono {
  const app = new Hono();
  const probe = gate ? shareFor(STRANGERS_MS, ready) : ready;
  let quietUntil = 0;
  // No page is served from here, so every Origin is another site's, even one that DNS has pointed at this address.
  app.use((context, next) => {
    if (context.req.header("origin") === undefined) return next();
    throw new RequestError(403, "requests from web pages are refused; this one has an Origin header");
  });
  route(app, "GET", "/healthz", (context) => context.json({ status: "ok" }));
  route(app, "GET", "/readyz", async (context) => {
    try {
      if (stopping?.aborted) throw new Error("shutting down");
      await probe();
      return context.json({ status: "ok" });
    } catch (error) {
      return context.json({ message: messageOf(error) }, 503);
    }
  });
  app.notFound((context) => {
    const paths = new Set(app.routes.filter(({ method }) => method !== "ALL").map(({ path }) => path));
    const known = [...paths].join(", ").replace(/:(\w+)/g, "{$1}");
    return context.json({ message: `nothing is at ${truncate(context.req.path, 200)}; the paths are: ${known}` }, 404);
  });
  app.onError((error, context) => {
    const status = statusOf(error);
    const { method, path } = context.req;
    const turnedAway = status === 401 || status === 429;
    const repeated = turnedAway && performance.now() < quietUntil;
    if (turnedAway && !repeated) quietUntil = performance.now() + STRANGERS_MS;
    log[status === 500 ? "error" : repeated ? "debug" : "warn"]("a request failed", { method, path, status, error });
    if (status === 401) context.header("www-authenticate", "Bearer");
    if (status === 408) context.header("connection", "close");
    if (status === 429) context.header("retry-after", "1");
    return context.json({ message: messageOf(error) }, status);
  });
  return app;
}

/** Adds a route, and a 405 for every other method on its path. */
export function route(app: Hono, method: "GET" | "POST", path: string, handler: Handler): void {
  app.on(method, path, handler);
  app.all(path, (context) => {
    context.header("allow", method === "GET" ? "GET, HEAD" : method);
    return context.json({ message: `${context.req.method} is not allowed here; use ${method}` }, 405);
  });
}

/** It has a deadline of its own, because on another platform the server is not ours. */
export async function readBody(context: Context, maxMiB = 1): Promise<Uint8Array> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<never>((_resolve, reject) => {
    const late = (): void => reject(new RequestError(408, `the body did not arrive within ${BODY_SECONDS} s`));
    timer = setTimeout(late, BODY_SECONDS * 1000);
  });
  return Promise.race([readUpTo(context, maxMiB), deadline]).finally(() => clearTimeout(timer));
}

/** Counts the bytes as they come, since a chunked body declares no length. */
async function readUpTo(context: Context, maxMiB: number): Promise<Uint8Array> {
  const limit = maxMiB * 1024 * 1024;
  const tooLarge = (): RequestError => new RequestError(413, `the body is larger than ${maxMiB} MiB`);
  const declared = context.req.header("content-length");
  if (Number(declared) > limit) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    // Cancelling would close the connection before the answer is sent.
    for await (const chunk of context.req.raw.body?.values({ preventCancel: true }) ?? []) {
      size += chunk.length;
      if (size > limit) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw new RequestError(400, `the body did not arrive whole: ${messageOf(error)}`);
  }
  if (size > limit) throw tooLarge();
  return Buffer.concat(chunks);
}
