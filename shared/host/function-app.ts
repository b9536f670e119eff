import type { Context, Hono } from "hono";
import type { FunctionDefinition } from "../definition/function.ts";
import type { Runtime } from "../engine/engine.ts";
import { decodeTrigger, EventError, encodeEvent } from "../events/codec.ts";
import { REPLY_TYPES } from "../events/protocol.ts";
import { handleTrigger } from "./dispatch.ts";
import { RequestError } from "./errors.ts";
import { type AppOptions, createApp, readBody, route } from "./http.ts";
import { reconcileByHand } from "./manual.ts";
import { logPass } from "./report.ts";

/** The functions behind HTTP. It knows requests and responses only; `listen` gives it a socket. */
export function createFunctionApp(
  functions: readonly FunctionDefinition[],
  runtime: Runtime,
  options: Partial<Pick<AppOptions, "ready" | "stopping">> = {},
): Hono {
  const app = createApp({ log: runtime.log, ready: () => runtime.reader.ready(), ...options });

  route(app, "POST", "/", async (context) => {
    if (new URL(context.req.url).searchParams.has("dryRun")) {
      throw new RequestError(400, "an event cannot be a dry run; use POST /reconcile/{function}/{namespace}/{name}");
    }
    try {
      const trigger = decodeTrigger(context.req.raw.headers, await readBody(context));
      const reply = await handleTrigger(functions, trigger, runtime);
      logPass(runtime, trigger, reply);
      // A failed pass is a 200 too: an error would make a broker retry, and retries belong to the watcher.
      const { headers, body } = encodeEvent(reply);
      return context.body(body, 200, headers);
    } catch (error) {
      // A broker offers every reply to every subscriber, the one that made it included.
      const isOutcome = error instanceof EventError && REPLY_TYPES.some((type) => type === error.unexpectedType);
      if (isOutcome) return context.body(null, 204);
      throw error;
    }
  });

  const manual = async (context: Context): Promise<Response> => {
    const dryRun = readDryRun(new URL(context.req.url).searchParams);
    if (!/^\s*(\{\s*\}\s*)?$/.test(Buffer.from(await readBody(context)).toString())) {
      throw new RequestError(400, "this request takes no body; for a dry run, add ?dryRun=true to the URL");
    }
    const { function: wanted = "", namespace, name = "" } = context.req.param();
    const { status, report } = await reconcileByHand(
      functions,
      { function: wanted, namespace, name },
      dryRun ? { ...runtime, writer: undefined } : runtime,
    );
    return context.json(report, status);
  };
  route(app, "POST", "/reconcile/:function/:namespace/:name", manual);
  route(app, "POST", "/reconcile/:function/:name", manual);
  return app;
}

/** Strict, so that a misspelt dry run is never a real one. */
function readDryRun(query: URLSearchParams): boolean {
  const unknown = [...query.keys()].find((key) => key !== "dryRun");
  if (unknown !== undefined) {
    throw new RequestError(400, `unknown query parameter ${JSON.stringify(unknown)}; the only one is dryRun`);
  }
  const [value = "false", ...repeats] = query.getAll("dryRun");
  if (repeats.length > 0) throw new RequestError(400, "dryRun is given more than once");
  if (value !== "true" && value !== "false") {
    throw new RequestError(400, `dryRun must be true or false, not ${JSON.stringify(value)}`);
  }
  return value === "true";
}
