import { Agent as HttpAgent, request as httpRequest, type IncomingMessage } from "node:http";
import { Agent as HttpsAgent, request as httpsRequest } from "node:https";
import { decodeReply, encodeEvent } from "../../shared/events/codec.ts";
import type { Reply, Trigger } from "../../shared/events/protocol.ts";
import { messageOf, truncate } from "../../shared/text.ts";
import { type Deliver, RejectedError } from "./courier.ts";
import { DEFAULT_TIMING } from "./timing.ts";

export interface HttpSink extends Deliver {
  /** Closes the connections. Idle ones do not keep a process alive. */
  close(): void;
}

const MAX_BODY_BYTES = 1024 * 1024;
/** What a platform answers while a function is starting or overloaded. */
const PASSING_STATUSES = [408, 429, 502, 503, 504];

/** Delivers by POSTing binary CloudEvents to a function host or a broker, over kept-alive connections. */
export function httpSink(sink: URL | string, { timeoutMs = DEFAULT_TIMING.deliveryTimeoutMs } = {}): HttpSink {
  const url = new URL(sink);
  if (!/^https?:$/.test(url.protocol)) throw new Error(`the sink must be an http or https URL, not ${url.protocol}`);
  const secure = url.protocol === "https:";
  const agent = new (secure ? HttpsAgent : HttpAgent)({ keepAlive: true });

  function post(trigger: Trigger, signal: AbortSignal): Promise<{ response: IncomingMessage; body: Buffer }> {
    const event = encodeEvent(trigger);
    const headers = { ...event.headers, prefer: "reply", "content-length": Buffer.byteLength(event.body) };
    let timer: NodeJS.Timeout | undefined;
    return new Promise<{ response: IncomingMessage; body: Buffer }>((resolve, reject) => {
      const outgoing = (secure ? httpsRequest : httpRequest)(url, { method: "POST", agent, headers, signal });
      const fail = (cause: unknown): void => {
        // The origin alone, because the URL may hold a password.
        reject(new Error(`cannot deliver to ${url.origin}: ${messageOf(cause)}`, { cause }));
        outgoing.destroy();
      };
      timer = setTimeout(() => fail(`no answer within ${timeoutMs / 1000} s`), timeoutMs);
      outgoing.on("error", fail).on("response", (response) => {
        readBody(response).then((body) => resolve({ response, body }), fail);
      });
      outgoing.end(event.body);
    }).finally(() => clearTimeout(timer));
  }

  async function deliver(trigger: Trigger, signal: AbortSignal): Promise<Reply | undefined> {
    const { response, body } = await post(trigger, signal);
    const { statusCode: status = 0, headers } = response;
    if (status >= 300) {
      const said = truncate(body.toString().trim(), 300);
      const message = `the sink answered ${status}${said && `: ${said}`}`;
      throw PASSING_STATUSES.includes(status) ? new Error(message) : new RejectedError(message);
    }
    if (!headers["ce-type"] && !/^application\/cloudevents/i.test(headers["content-type"] ?? "")) return undefined;
    try {
      return decodeReply(headers, body);
    } catch (cause) {
      throw new RejectedError(`the sink's answer is not a reply: ${messageOf(cause)}`, { cause });
    }
  }

  return Object.assign(deliver, { close: (): void => agent.destroy() });
}

async function readBody(response: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_BODY_BYTES) throw new Error("the answer is larger than 1 MiB");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
