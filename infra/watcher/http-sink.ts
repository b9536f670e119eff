import { Agent as HttpAgent, request as httpRequest, type IncomingMessage, type RequestOptions } from "node:http";
import { Agent as HttpsAgent, request as httpsRequest } from "node:https";
import { createSecureContext } from "node:tls";
import { urlToHttpOptions } from "node:url";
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

interface Target {
  url: URL;
  options: RequestOptions;
}

interface Answer {
  response: IncomingMessage;
  body: Buffer;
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
  /** By the name in the URL. Parsing it for each event would cost as much as encoding the event. */
  const targets = new Map<string, Target>();

  function targetFor({ function: name = "" }: Trigger): Target {
    // A derived function, `FUNCTION.OBJECT`, is served by the function that it derives from.
    const [family = ""] = name.split(".", 1);
    let target = targets.get(family);
    if (!target) {
      const url = sinkFor(sink, family);
      const { protocol, hostname, port, path, auth } = urlToHttpOptions(url);
      target = { url, options: { protocol, hostname, port, path, auth, method: "POST", agent } };
      targets.set(family, target);
    }
    return target;
  }

  function post({ url, options }: Target, trigger: Trigger, signal: AbortSignal): Promise<Answer> {
    const { headers, body } = encodeEvent(trigger, extensions);
    if (tokenFile) headers.authorization = `Bearer ${readToken(tokenFile)}`;
    headers.prefer = "reply";
    headers["content-length"] = String(Buffer.byteLength(body));
    let timer: NodeJS.Timeout | undefined;
    return new Promise<Answer>((resolve, reject) => {
      const outgoing = (secure ? httpsRequest : httpRequest)({ ...options, headers, signal });
      const fail = (cause: unknown): void => {
        // The origin alone, because the URL may hold a password.
        reject(new Error(`cannot deliver to ${url.origin}: ${messageOf(cause)}`, { cause }));
        outgoing.destroy();
      };
      timer = setTimeout(() => fail(`no answer within ${timeoutMs / 1000} s`), timeoutMs);
      outgoing.on("error", fail).on("response", (response) => {
        const chunks: Buffer[] = [];
        let size = 0;
        response.on("data", (chunk: Buffer) => {
          size += chunk.length;
          if (size > MAX_BODY_BYTES) fail("the answer is larger than 1 MiB");
          else chunks.push(chunk);
        });
        response.on("error", fail).on("end", () => resolve({ response, body: Buffer.concat(chunks) }));
      });
      outgoing.end(body);
    }).finally(() => clearTimeout(timer));
  }

  async function deliver(trigger: Trigger, signal: AbortSignal): Promise<Reply | undefined> {
    const target = targetFor(trigger);
    const { url } = target;
    // Failing frees the delivery's place for other work, which waiting here would not.
    if (performance.now() < (quietUntil.get(url.href) ?? 0)) throw new Error(`${url.origin} asked for a pause`);
    const { response, body } = await post(target, trigger, signal);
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

function sinkFor(sink: URL | string, name: string): URL {
  return new URL(String(sink).replaceAll("{function}", encodeURIComponent(name)));
}

/** Retry-After is a number of seconds, or a date. */
function pauseMs(retryAfter: string): number {
  const ms = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now();
  return Math.min(ms || 0, MAX_RETRY_AFTER_MS);
}
