import type { Hono } from "hono";
import { NOTICE_TYPES } from "../events/api-server-source.ts";
import { decodeReply, EventError } from "../events/codec.ts";
import { type Reply, TRIGGER_TYPES } from "../events/protocol.ts";
import { type AppOptions, createApp, readBody, route } from "./http.ts";
import { limitRequests } from "./load.ts";

/** A Trigger without a filter brings these too, and an error would fail the watcher's own open POST. */
const FOR_FUNCTIONS: readonly (string | undefined)[] = [...TRIGGER_TYPES, ...NOTICE_TYPES];

/** A watcher's listener: probes, and the replies that come through a broker instead of in a response. */
export function createReplyApp(receive: (reply: Reply) => void, options: AppOptions): Hono {
  const app = createApp(options);
  const limited = limitRequests(options.maxRequests);
  route(app, "POST", "/", async (context) => {
    const { headers } = context.req.raw;
    await options.gate?.admitSender(headers);
    try {
      receive(decodeReply(headers, await limited(() => readBody(context))));
    } catch (error) {
      if (!(error instanceof EventError && FOR_FUNCTIONS.includes(error.unexpectedType))) throw error;
    }
    return context.body(null, 202);
  });
  return app;
}
