import { decodeReply, encodeEvent } from "../../../shared/events/index.ts";
import type { Reply, Trigger } from "../../../shared/events/protocol.ts";
import { readToken } from "../../../shared/host/token-file.ts";
import { Pool } from "../../../shared/http/pool.ts";
import type { HttpResponse } from "../../../shared/http/response-parser.ts";
import { messageOf, truncate } from "../../../shared/text.ts";
import { DEFAULT_TIMING } from "../timing.ts";
import { type Deliver, RejectedError } from "./sender.ts";
import type { SinkBinding } from "./sink-binding.ts";

export interface HttpSink extends Deliver {
  /** Closes the connections. Idle ones do not keep a process alive. */
  close(): void;
}

/** Where one function's events go. */
interface Target {
  url: URL;
  pool: Pool;
  /** Until when it has asked for a pause. An overloaded function holds up no other. */
  quietUntil: number;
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
  const { protocol } = new URL(sinkFor(sink, "any"));
  if (!/^https?:$/.test(protocol)) throw new Error(`the sink must be an http or https URL, not ${protocol}`);
  const targets = new Map<string, Target>();

  function targetFor({ function: name = "" }: Trigger): Target {
    // A derived function, `FUNCTION.OBJECT`, is served by the function that it derives from.
    const href = sinkFor(sink, name.replace(/\..*/s, ""));
    let target = targets.get(href);
    if (!target) {
      const url = new URL(href);
      target = { url, pool: new Pool(url, { tls: { ca }, maxBodyBytes: MAX_BODY_BYTES }), quietUntil: 0 };
      targets.set(href, target);
    }
    return target;
  }

  function post({ url, pool }: Target, trigger: Trigger, signal: AbortSignal): Promise<HttpResponse> {
    const event = encodeEvent(trigger, extensions);
    const authorization = tokenFile ? `Bearer ${readToken(tokenFile)}` : basicAuthorization(url);
    const headers = Object.assign(event.headers, { authorization, prefer: "reply" });
    const request = { method: "POST", path: url.pathname + url.search, headers, body: event.body, timeoutMs, signal };
    return pool.send(request).catch((cause: unknown) => {
      // The origin alone, because the URL may hold a password.
      throw new Error(`cannot deliver to ${url.origin}: ${messageOf(cause)}`, { cause });
    });
  }

  async function deliver(trigger: Trigger, signal: AbortSignal): Promise<Reply | undefined> {
    const target = targetFor(trigger);
    // Failing frees the delivery's place for other work, which waiting here would not.
    if (performance.now() < target.quietUntil) throw new Error(`${target.url.origin} asked for a pause`);
    const { status, headers, body } = await post(target, trigger, signal);
    if (status === 429 || status === 503) target.quietUntil = performance.now() + pauseMs(headers["retry-after"] ?? "");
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

  return Object.assign(deliver, {
    close(): void {
      for (const { pool } of targets.values()) pool.close();
    },
  });
}

function sinkFor(sink: URL | string, name: string): string {
  return String(sink).replaceAll("{function}", encodeURIComponent(name));
}

function basicAuthorization({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return `Basic ${Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64")}`;
}

/** Retry-After is a number of seconds, or a date. */
function pauseMs(retryAfter: string): number {
  const ms = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now();
  return Math.min(ms || 0, MAX_RETRY_AFTER_MS);
}
