import { type Agent, request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest, type RequestOptions } from "node:https";
import { type HttpRequest, StaleConnection } from "./pool.ts";
import type { HttpResponse } from "./response-parser.ts";

export interface AgentResponse extends HttpResponse {
  /** In place of the body, if that was asked for and the status is 200. */
  stream?: IncomingMessage;
}

/** Node's own client, for what a `Pool` does not do: proxies and streams. A stream's time limit is for its headers. */
export function sendThroughAgent(
  origin: URL,
  options: RequestOptions & { agent: Agent },
  { method, path, headers, body, timeoutMs, signal }: HttpRequest,
  streaming: boolean,
): Promise<AgentResponse> {
  const all = { ...headers, "content-length": body && Buffer.byteLength(body) };
  return new Promise((resolve, reject) => {
    const outgoing = (origin.protocol === "http:" ? httpRequest : httpsRequest)(origin, {
      ...options,
      ...{ method, path, signal },
      headers: Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined)),
    });
    const fail = (error: NodeJS.ErrnoException): void => {
      clearTimeout(timer);
      const stale = outgoing.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
      reject(stale ? new StaleConnection(error.message) : error);
    };
    const timer = setTimeout(() => {
      fail(new Error(`no answer within ${timeoutMs / 1000} s`));
      outgoing.destroy();
      // What silenced this connection has most likely silenced the idle ones too.
      closeIdle(options.agent);
    }, timeoutMs);
    outgoing.on("error", fail).on("response", (response) => {
      const chunks: Buffer[] = [];
      const answer = (stream?: IncomingMessage): void => {
        clearTimeout(timer);
        const headers = response.headers as HttpResponse["headers"];
        resolve({ status: response.statusCode ?? 0, headers, body: Buffer.concat(chunks), stream });
      };
      response.on("error", fail);
      if (streaming && response.statusCode === 200) answer(response);
      else response.on("data", (chunk: Buffer) => chunks.push(chunk)).on("end", () => answer());
    });
    outgoing.end(body);
  });
}

export function closeIdle(agent: Agent): void {
  for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}
