import { Agent as HttpAgent, request as httpRequest, type IncomingMessage } from "node:http";
import { Agent as HttpsAgent, request as httpsRequest } from "node:https";
import { createSecureContext } from "node:tls";
import { decodeReply, encodeEvent } from "../../shared/events/codec.ts";
import type { Reply, Trigger } from "../../shared/events/protocol.ts";
import { readToken } from "../../shared/host/token-file.ts";
import { messageOf, truncate } from "../../shared/text.ts";
import { type Deliver, RejectedError } from "./courier.ts";
import type { SinkBinding } from "./sink-binding.ts";
import { DEFAULT_TIMING } from "./timing.ts";

export interface HttpSink extends Deliver {
  /** Closes the connections. Idle ones do not keep a process alive. */
  close(): void;
}

const MAX_BODY_BYTES = 1024 * 1024;
/** What a platform answers while a function is starting or overloaded. */
const PASSING_STATUSES = [408, 429, 502, 503, 504];
const MAX_RETRY_AFTER_MS = 60_000;

/**
 * Delivers by POSTing binary CloudEvents to a function host or a broker, over kept-alive connections.
 * `{function}` in the URL stands for the name of the event's function.
 */
export function httpSink(sink: URL | string, options: SinkBinding & { timeoutMs?: number } = {}): HttpSink {
  const { timeoutMs = DEFAULT_TIMING.deliveryTimeoutMs, extensions, ca, tokenFile } = options;
  const { protocol } = sinkFor(sink, "any");
  if (!/^https?:$/.test(protocol)) throw new Error(`the sink must be an http or https URL, not ${protocol}`);
  const secure = protocol === "https:";
  const agent = secure
    ? new HttpsAgent({ keepAlive: true, secureContext: ca && createSecureContext({ ca }) })
    : new HttpAgent({ keepAlive: true });
  /** By URL, so that one overloaded function holds up no other. */
  const quietUntil = new Map<string, number>();

  function post(url: URL, trigger: Trigger, signal: AbortSignal): Promise<{ response: IncomingMessage; body: Buffer }> {
    const event = encodeEvent(trigger, extensions);
    const headers = {
      ...event.headers,
      ...(tokenFile && { authorization: `Bearer ${readToken(tokenFile)}` }),
      prefer: "reply",
      "content-length": Buffer.byteLength(event.body),
    };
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
    const url = sinkFor(sink, trigger.function ?? "");
    // Failing frees the delivery's place for other work, which waiting here would not.
    if (performance.now() < (quietUntil.get(url.href) ?? 0)) throw new Error(`${url.origin} asked for a pause`);
    const { response, body } = await post(url, trigger, signal);
    const { statusCode: status = 0, headers } = response;
    if (status === 429 || status === 503) {
      quietUntil.set(url.href, performance.now() + pauseMs(headers["retry-after"] ?? ""));
    }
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

/** A derived function, `FUNCTION.OBJECT`, is served by the function that it derives from. */
function sinkFor(sink: URL | string, name: string): URL {
  return new URL(String(sink).replaceAll("{function}", encodeURIComponent(name.replace(/\..*/s, ""))));
}

/** Retry-After is a number of seconds, or a date. */
function pauseMs(retryAfter: string): number {
  const ms = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now();
  return Math.min(ms || 0, MAX_RETRY_AFTER_MS);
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
