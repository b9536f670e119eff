import type { Context, MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { timeout } from "hono/timeout";
import { messageOf } from "../../text.ts";
import { RequestError } from "../errors.ts";

const DEFAULT_MAX_REQUESTS = 128;
const BODY_SECONDS = 20;

/** Refuses excess requests instead of queueing them: the sender has a queue, and may have another replica to try. */
export function limitRequests(max = DEFAULT_MAX_REQUESTS): MiddlewareHandler {
  let inFlight = 0;
  return async (_context, next) => {
    if (inFlight >= max) throw new RequestError(429, `this host is at its limit of ${max} requests at once`);
    inFlight++;
    try {
      await next();
    } finally {
      inFlight--;
    }
  };
}

/**
 * Reads the body within a size and a time limit. The time limit is set here and not only on the socket, because the
 * fetch and Lambda handlers run on somebody else's server. It does not cover the work that follows.
 */
export async function readBody(context: Context, maxMiB = 1): Promise<Uint8Array> {
  const maxSize = maxMiB * 1024 * 1024;
  const refuse = (): never => {
    throw new RequestError(413, `the body is larger than ${maxMiB} MiB`);
  };
  // `bodyLimit` checks this too, but opens the body first. The adapter then cannot drain it, and resets the connection.
  if (Number(context.req.header("content-length")) > maxSize) refuse();
  const inTime = timeout(
    BODY_SECONDS * 1000,
    () => new RequestError(408, `the body did not arrive within ${BODY_SECONDS} s`),
  );
  const inSize = bodyLimit({ maxSize, onError: refuse });
  let body = new Uint8Array();
  const read = async (): Promise<void> => {
    body = new Uint8Array(await context.req.arrayBuffer());
  };
  try {
    await inTime(context, async () => void (await inSize(context, read)));
    return body;
  } catch (error) {
    if (error instanceof RequestError) throw error;
    throw new RequestError(400, `the body did not arrive whole: ${messageOf(error)}`);
  }
}
