import type { Context } from "hono";
import type { FunctionDefinition } from "../../definition/function.ts";
import type { Runtime } from "../../engine/engine.ts";
import { carriesWholeObject, NOTICE_TYPES } from "../../events/api-server-source.ts";
import { asNotice, asTrigger, encodeEvent, type ReceivedEvent, readEvent } from "../../events/codec.ts";
import { EventType, REPLY_TYPES, type Reply } from "../../events/protocol.ts";
import { handleNotice } from "../api-server-source.ts";
import { callOf, readBody } from "../call.ts";
import { handleTrigger } from "../dispatch.ts";
import { isNotOurs, RequestError } from "../errors.ts";
import { reconcileByHand } from "../manual.ts";
import { logPass } from "../manual-report.ts";
import { type App, type AppOptions, createApp, endpoint, route } from "./app.ts";
import { limitRequests } from "./limits.ts";

/** The API server takes objects of up to 3 MiB. */
const MAX_OBJECT_MIB = 4;

/** The functions behind HTTP. It knows requests and responses only; `listen` gives it a socket. */
export function createFunctionApp(
  functions: readonly FunctionDefinition[],
  runtime: Runtime,
  options: Partial<Omit<AppOptions, "log">> = {},
): App {
  const app = createApp({ log: runtime.log, ready: () => runtime.reader.ready(), ...options });
  const { auth } = options;
  // Inside the auth, so that strangers take no place from those who may call.
  const limited = limitRequests(options.maxRequests);

  endpoint(app, "POST", "/", async (call) => {
    const { headers } = call;
    await auth?.admitSender(headers);
    if (call.query?.has("dryRun")) {
      throw new RequestError(400, "an event cannot be a dry run; use POST /reconcile/{function}/{namespace}/{name}");
    }
    const reply = await limited(async () => {
      const body = await readBody(call, carriesWholeObject(headers["ce-type"]) ? MAX_OBJECT_MIB : 1);
      return answer(functions, readEvent(headers, body), runtime);
    });
    if (!reply) return { status: 204 };
    // A failed pass is a 200 too: an error would make a broker retry, and retries belong to the watcher.
    return { status: 200, ...encodeEvent(reply) };
  });

  const manual = async (context: Context): Promise<Response> => {
    const call = callOf(context);
    const authorize = await auth?.admitPerson(call.headers);
    const dryRun = readDryRun(call.query);
    const { function: wanted = "", namespace, name = "" } = context.req.param();
    const { status, report } = await limited(async () => {
      if (!/^\s*(\{\s*\}\s*)?$/.test(Buffer.from(await readBody(call)).toString())) {
        throw new RequestError(400, "this request takes no body; for a dry run, add ?dryRun=true to the URL");
      }
      const request = { function: wanted, namespace, name, authorize };
      return reconcileByHand(functions, request, dryRun ? { ...runtime, writer: undefined } : runtime);
    });
    return context.json(report, status);
  };
  route(app, "POST", "/reconcile/:function/:namespace/:name", manual);
  route(app, "POST", "/reconcile/:function/:name", manual);
  return app;
}

/** A broker offers every reply to every subscriber and retries a 404, so what is not for us gets no error. */
async function answer(
  functions: readonly FunctionDefinition[],
  event: ReceivedEvent,
  runtime: Runtime,
): Promise<Reply | undefined> {
  const { type } = event.attributes;
  if (NOTICE_TYPES.includes(type)) return handleNotice(functions, asNotice(event), runtime);
  const isFollowUp = type === EventType.stageCompleted;
  if (!isFollowUp && REPLY_TYPES.some((outcome) => outcome === type)) return undefined;
  const trigger = asTrigger(event);
  try {
    const reply = await handleTrigger(functions, trigger, runtime);
    logPass(runtime, trigger, reply);
    return reply;
  } catch (error) {
    if (isFollowUp && isNotOurs(error)) return undefined;
    throw error;
  }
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
