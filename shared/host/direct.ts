import type { IncomingMessage, ServerResponse } from "node:http";
import { finished } from "node:stream";
import type { Call, Endpoint } from "./call.ts";
import type { App } from "./routes/app.ts";

const PLAIN_HOST = /^([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?$/i;
/** How long a sender may go on with a body that was refused, so that it can still read the answer. */
const DRAIN_MS = 500;

/**
 * Serves an ordinary request for a fixed path without Hono, and returns nothing for any other. Node's Request and
 * Response, which Hono works with, take 20 ms and 8 MiB to load, and more CPU than all the rest of receiving an event.
 */
export function serveDirectly(app: App, request: IncomingMessage, response: ServerResponse): Promise<void> | undefined {
  const { method = "", url = "", headers, rawHeaders } = request;
  const endpoint = app.endpoints.get(`${method} ${url}`);
  if (!endpoint || headers.origin !== undefined || !PLAIN_HOST.test(headers.host ?? "")) return undefined;
  // Node keeps only the first of some repeated headers, and makes a list of this one.
  if (rawHeaders.length !== 2 * Object.keys(headers).length || headers["set-cookie"]) return undefined;
  const call: Call = { method, path: url, headers: headers as Call["headers"], read: (take) => read(request, take) };
  return answer(endpoint, call, request, response);
}

async function answer(endpoint: Endpoint, call: Call, request: IncomingMessage, response: ServerResponse) {
  const { status, headers, body } = await endpoint(call);
  const length = status === 204 ? undefined : { "content-length": Buffer.byteLength(body ?? "") };
  response.writeHead(status, { ...headers, ...length }).end(body);
  if (request.complete) return;
  const { socket } = request.resume();
  setTimeout(() => request.complete || socket.destroySoon(), DRAIN_MS).unref();
}

function read(request: IncomingMessage, take: (chunk: Uint8Array) => boolean): Promise<void> {
  return new Promise((resolve, reject) => {
    request.on("data", (chunk: Buffer) => take(chunk) || resolve());
    finished(request, (error) => (error ? reject(error) : resolve()));
  });
}
