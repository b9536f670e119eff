import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { decodeReply, decodeTrigger } from "../../shared/events/index.ts";
import type { Reply, Trigger } from "../../shared/events/protocol.ts";

export interface Exchange {
  trigger: Trigger;
  /** Absent when the function gave no answer. */
  reply?: Reply;
}

/** Sits between watcher and function, so that the demo can show their events. It changes none and retries none. */
export class Tap {
  /** The function's URL. */
  target = "";
  readonly exchanges: Exchange[] = [];
  /** Awaited before an event is passed on. */
  beforeDelivery?: (trigger: Trigger) => Promise<void>;
  readonly #onExchange: (exchange: Exchange) => void;
  readonly #server = createServer((incoming, response) => {
    this.#relay(incoming, response).catch(() => response.destroy());
  });

  constructor(onExchange: (exchange: Exchange) => void) {
    this.#onExchange = onExchange;
  }

  /** Returns its URL. */
  async listen(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #relay(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await buffer(incoming);
    const exchange: Exchange = { trigger: decodeTrigger(incoming.headers, body) };
    await this.beforeDelivery?.(exchange.trigger);
    try {
      const answer = await new Promise<IncomingMessage>((resolve, reject) => {
        request(this.target, { method: "POST", headers: incoming.headers }, resolve).on("error", reject).end(body);
      });
      const content = await buffer(answer);
      if (answer.statusCode === 200) exchange.reply = decodeReply(answer.headers, content);
      response.writeHead(answer.statusCode ?? 502, answer.headers).end(content);
    } finally {
      this.exchanges.push(exchange);
      this.#onExchange(exchange);
    }
  }
}
