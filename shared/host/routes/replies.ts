import { API_SERVER_EVENT_TYPES, asReply, readEvent } from "../../events/index.ts";
import { REPLY_TYPES, type Reply, TRIGGER_TYPES } from "../../events/protocol.ts";
import { truncate } from "../../text.ts";
import { type App, type AppOptions, createApp, route, sendersOnly } from "./app.ts";
import { limitRequests, readBody } from "./limits.ts";

/**
 * A Knative Trigger without a filter also brings the events that are meant for functions. They are acknowledged,
 * because a broker would pass an error on to the watcher's own delivery of that event.
 */
const IGNORED_TYPES = [...TRIGGER_TYPES, ...API_SERVER_EVENT_TYPES].filter(
  (type) => !REPLY_TYPES.some((reply) => reply === type),
);

export interface ReplyAppOptions extends AppOptions {
  /** Whether another replica is the leader, and so awaits the replies. */
  standsBy?(): boolean;
}

/** A watcher's app. It takes the replies that come through a broker instead of in a response. */
export function createReplyApp(receive: (reply: Reply) => void, options: ReplyAppOptions): App {
  const app = createApp(options);
  const guards = [sendersOnly(options.auth), limitRequests(options.maxRequests)];

  route(app, "POST", "/", ...guards, async (context) => {
    const event = readEvent(context.req.header(), await readBody(context));
    if (IGNORED_TYPES.includes(event.type)) return context.body(null, 202);
    const reply = asReply(event);
    if (options.standsBy?.()) {
      // A Service picks a replica for each connection, so the broker's retry needs a new one.
      return context.json({ message: "this replica is a standby; try again" }, 503, { connection: "close" });
    }
    receive(reply);
    return context.body(null, 202);
  });

  // A dead letter is logged and not kept, since the watcher sends another event when no reply comes.
  route(app, "POST", "/dead-letters", ...guards, async (context) => {
    const event = readEvent(context.req.header(), await readBody(context));
    const text = (name: string): string | undefined => event[name]?.toString();
    options.log.warn("the broker gave up on an event", {
      type: event.type,
      function: text("function"),
      object: text("subject"),
      id: event.id,
      destination: text("knativeerrordest"),
      status: text("knativeerrorcode"),
      answer: truncate(Buffer.from(text("knativeerrordata") ?? "", "base64").toString(), 300),
    });
    return context.body(null, 202);
  });
  return app;
}
