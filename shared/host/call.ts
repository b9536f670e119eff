import type { Context } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { messageOf } from "../text.ts";
import { RequestError } from "./errors.ts";

const BODY_SECONDS = 20;

/** What an endpoint needs of a request, whether it came through Hono or straight from a socket. */
export interface Call {
  method: string;
  path: string;
  query?: URLSearchParams;
  /** By lower-case name. */
  headers: Readonly<Record<string, string | undefined>>;
  /** Gives `take` each part of the body, until the end or until it returns false. */
  read(take: (chunk: Uint8Array) => boolean): Promise<void>;
}

export interface Answer {
  status: ContentfulStatusCode | 204;
  headers?: Record<string, string>;
  body?: string;
}

export type Endpoint = (call: Call) => Answer | Promise<Answer>;

export function json(value: unknown, status: Answer["status"] = 200, headers?: Answer["headers"]): Answer {
  return { status, headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(value) };
}

export function callOf({ req }: Context): Required<Call> {
  return {
    method: req.method,
    path: req.path,
    query: new URL(req.url).searchParams,
    headers: req.header(),
    async read(take) {
      // Cancelling would close the connection before the answer is sent.
      for await (const chunk of req.raw.body?.values({ preventCancel: true }) ?? []) if (!take(chunk)) break;
    },
  };
}

export function responseOf(context: Context, { status, headers, body }: Answer): Response {
  return context.newResponse(body ?? null, status, headers);
}

/**
 * Counts the bytes as they come, since a chunked body declares no length. It has a deadline of its own, because on
 * another platform the server is not ours.
 */
export function readBody(call: Call, maxMiB = 1): Promise<Uint8Array> {
  const limit = maxMiB * 1024 * 1024;
  const tooLarge = (): RequestError => new RequestError(413, `the body is larger than ${maxMiB} MiB`);
  if (Number(call.headers["content-length"]) > limit) return Promise.reject(tooLarge());
  return new Promise((resolve, reject) => {
    const late = (): void => reject(new RequestError(408, `the body did not arrive within ${BODY_SECONDS} s`));
    const timer = setTimeout(late, BODY_SECONDS * 1000);
    const chunks: Uint8Array[] = [];
    let size = 0;
    const take = (chunk: Uint8Array): boolean => {
      size += chunk.length;
      if (size <= limit) chunks.push(chunk);
      return size <= limit;
    };
    call
      .read(take)
      .finally(() => clearTimeout(timer))
      .then(
        () => (size > limit ? reject(tooLarge()) : resolve(Buffer.concat(chunks))),
        (error: unknown) => reject(new RequestError(400, `the body did not arrive whole: ${messageOf(error)}`)),
      );
  });
}
