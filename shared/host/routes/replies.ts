import { NOTICE_TYPES } from "../../events/api-server-source.ts";
import { decodeReply, EventError, readEvent } from "../../events/codec.ts";
import { type Reply, TRIGGER_TYPES } from "../../events/protocol.ts";
import { truncate } from "../../text.ts";
import { json, readBody } from "../call.ts";
import { type App, type AppOptions, createApp, endpoint } from "./app.ts";
import { limitRequests } from "./limits.ts";

/** A Trigger without a filter brings these too, and an error would fail the watcher's own open POST. */
const FOR_FUNCTIONS: readonly (string | undefined)[] = [...TRIGGER_TYPES, ...NOTICE_TYPES];

export interface ReplyAppOptions extends AppOptions {
  /** Whether the events in flight are another replica's. */
  standsBy?(): boolean;
}

/** A watcher's listener: probes, and the replies that come through a broker instead of in a response. */
export function createReplyApp(receive: (reply: Reply) => void, options: ReplyAppOptions): App {
  const app = createApp(options);
  const limited = limitRequests(options.maxRequests);
  endpoint(app, "POST", "/", async (call) => {
    const { headers } = call;
    await options.auth?.admitSender(headers);
    try {
      const reply = decodeReply(headers, await limited(() => readBody(call)));
      if (options.standsBy?.()) {
        // A Service picks a replica for each connection, so the broker's retry needs a new one.
        return json({ message: "this replica is a standby; try again" }, 503, { connection: "close" });
      }
      receive(reply);
    } catch (error) {
      if (!(error instanceof EventError && FOR_FUNCTIONS.includes(error.unexpectedType))) throw error;
    }
    return { status: 202 };
  });
  // An event is only a hint, and the watcher sends another when no reply comes. So it is logged and not kept.
  endpoint(app, "POST", "/dead-letters", async (call) => {
    const { headers } = call;
    await options.auth?.admitSender(headers);
    const { attributes } = readEvent(headers, await limited(() => readBody(call)));
    const text = (name: string): string | undefined => attributes[name]?.toString();
    options.log.warn("the broker gave up on an event", {
      ...{ type: attributes.type, function: attributes.function, object: text("subject"), id: attributes.id },
      ...{ destination: text("knativeerrordest"), status: text("knativeerrorcode") },
      answer: truncate(Buffer.from(text("knativeerrordata") ?? "", "base64").toString(), 300),
    });
    return { status: 202 };
  });
  return app;
}
