import { proxy } from "hono/proxy";
import { decodeReply, decodeTrigger } from "../../shared/events/index.ts";
import type { Reply, Trigger } from "../../shared/events/protocol.ts";
import { createApp } from "../../shared/host/index.ts";
import { silentLogger } from "../../shared/log.ts";
import { type Listener, listen } from "../runtime/server.ts";

export interface RelayedEvent {
  trigger: Trigger;
  /** This is absent when the function gave no answer. */
  reply?: Reply;
}

/** Sits between watcher and function, so that the demo can show their events. It changes none and retries none. */
export class EventProxy {
  functionUrl = "";
  readonly relayed: RelayedEvent[] = [];
  /** This is awaited before an event is passed on. */
  beforeDelivery?: (trigger: Trigger) => Promise<void>;

  listen(onRelayed: (event: RelayedEvent) => void): Promise<Listener> {
    const app = createApp({ log: silentLogger, ready: () => {} });
    app.post("/", async ({ req }) => {
      const [headers, body] = [req.header(), await req.text()];
      const event: RelayedEvent = { trigger: decodeTrigger(headers, body) };
      await this.beforeDelivery?.(event.trigger);
      try {
        const answer = await proxy(this.functionUrl, { method: "POST", headers, body });
        if (answer.status === 200) {
          event.reply = decodeReply(Object.fromEntries(answer.headers), await answer.clone().text());
        }
        return answer;
      } finally {
        this.relayed.push(event);
        onRelayed(event);
      }
    });
    return listen(app, { host: "127.0.0.1", port: 0 });
  }
}
