import { type Handler, Hono } from "hono";
import type { Logger } from "../../log.ts";
import { messageOf, truncate } from "../../text.ts";
import type { Auth } from "../auth.ts";
import { type Answer, type Call, callOf, type Endpoint, json, responseOf } from "../call.ts";
import { type ErrorStatus, RequestError, statusOf } from "../errors.ts";
import { shareFor } from "./limits.ts";

/** On a closed listener, how often a stranger's request may cost a probe of the API server, or a line in the log. */
const STRANGERS_MS = 1000;
const ERROR_HEADERS: Partial<Record<ErrorStatus, Answer["headers"]>> = {
  401: { "www-authenticate": "Bearer" },
  408: { connection: "close" },
  429: { "retry-after": "1" },
};

export interface AppOptions {
  log: Logger;
  /** Throws, with the cause, unless work can be done now. */
  ready(): void | Promise<void>;
  /** Aborted when shutdown begins. */
  stopping?: AbortSignal;
  /** Without it, anybody who can connect may call. */
  auth?: Auth;
  /** The most requests to work on at once. */
  maxRequests?: number;
}

export interface App extends Hono {
  /** By method and path, as in `POST /`. They never throw. */
  endpoints: Map<string, Endpoint>;
  /** Logs an error, and gives the answer for it. */
  refuse(error: unknown, call: Pick<Call, "method" | "path">): Answer;
}

/** What every listener has: probes, errors as JSON, and a closed door for browsers. */
export function createApp({ log, ready, stopping, auth }: AppOptions): App {
  let quietUntil = 0;
  const refuse: App["refuse"] = (error, { method, path }) => {
    const status = statusOf(error);
    const turnedAway = status === 401 || status === 429;
    const repeated = turnedAway && performance.now() < quietUntil;
    if (turnedAway && !repeated) quietUntil = performance.now() + STRANGERS_MS;
    log[status === 500 ? "error" : repeated ? "debug" : "warn"]("a request failed", { method, path, status, error });
    return json({ message: messageOf(error) }, status, ERROR_HEADERS[status]);
  };
  const app: App = Object.assign(new Hono(), { endpoints: new Map(), refuse });
  const probe = auth ? shareFor(STRANGERS_MS, ready) : ready;
  // No page is served from here, so every Origin is another site's, even one that DNS has pointed at this address.
  app.use((context, next) => {
    if (context.req.header("origin") === undefined) return next();
    throw new RequestError(403, "requests from web pages are refused; this one has an Origin header");
  });
  endpoint(app, "GET", "/healthz", () => json({ status: "ok" }));
  endpoint(app, "GET", "/readyz", async () => {
    try {
      if (stopping?.aborted) throw new Error("shutting down");
      await probe();
      return json({ status: "ok" });
    } catch (error) {
      return json({ message: messageOf(error) }, 503);
    }
  });
  app.notFound((context) => {
    const paths = new Set(app.routes.filter(({ method }) => method !== "ALL").map(({ path }) => path));
    const known = [...paths].join(", ").replace(/:(\w+)/g, "{$1}");
    return context.json({ message: `nothing is at ${truncate(context.req.path, 200)}; the paths are: ${known}` }, 404);
  });
  app.onError((error, context) => responseOf(context, refuse(error, context.req)));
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

/** Adds a route for a fixed path, which `listen` can also serve without Hono. */
export function endpoint(app: App, method: "GET" | "POST", path: string, answer: Endpoint): void {
  const guarded: Endpoint = async (call) => {
    try {
      return await answer(call);
    } catch (error) {
      return app.refuse(error, call);
    }
  };
  app.endpoints.set(`${method} ${path}`, guarded);
  route(app, method, path, async (context) => responseOf(context, await guarded(callOf(context))));
}
