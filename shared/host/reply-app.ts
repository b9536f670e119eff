import type { Hono } from "hono";
import { decodeReply } from "../events/codec.ts";
import type { Reply } from "../events/protocol.ts";
import { type AppOptions, createApp, readBody, route } from "./http.ts";

/** A watcher's listener: probes, and the replies that come through a broker instead of in a response. */
export function createReplyApp(receive: (reply: Reply) => void, options: AppOptions): Hono {
  const app = createApp(options);
  route(app, "POST", "/", async (context) => {
    receive(decodeReply(context.req.raw.headers, await readBody(context)));
    return context.body(null, 202);
  });
  return app;
}
