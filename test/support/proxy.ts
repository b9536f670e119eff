import { readFileSync } from "node:fs";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import { Agent, request as httpsRequest } from "node:https";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { ControlPlane, Identity } from "../../infra/local/control-plane.ts";

export interface ProxiedRequest {
  method: string;
  path: string;
  query: URLSearchParams;
  headers: IncomingHttpHeaders;
  body: string;
  isWatch: boolean;
}

export type Fault =
  /** Answers in the server's place. Without a body, with a Kubernetes Status. */
  | { status: number; headers?: Record<string, string>; body?: unknown }
  /** Closes the connection. The server never sees the request. */
  | "reset"
  /** Never answers. The server never sees the request. */
  | "hang"
  /** The server acts on the request, and then the connection closes without its answer. */
  | "lose-response";

/** Returning nothing lets the request through. The request waits for as long as the hook does. */
export type Hook = (request: ProxiedRequest) => Fault | undefined | Promise<Fault | undefined>;

export interface ApiProxy {
  url: string;
  /** For the identity that was given, through this proxy. */
  kubeconfig: string;
  /** Can be replaced at any time. */
  hook?: Hook;
  /** All so far, in order of arrival. */
  requests: ProxiedRequest[];
  /** The watches that the server has accepted and that are neither frozen nor closed. */
  openStreams(): ProxiedRequest[];
  /** The open watches go silent for good, and stay connected. Later ones are not affected. */
  freezeStreams(): void;
  /** Breaks the connections of all watches, frozen ones included. */
  cutStreams(): void;
  close(): Promise<void>;
}

interface Stream {
  request: ProxiedRequest;
  answer: IncomingMessage;
  frozen: boolean;
}

/** Plain HTTP on loopback in front of the real API server, for the faults that a network adds. */
export async function startProxy(plane: ControlPlane, hook?: Hook, identity: Identity = "unmoor"): Promise<ApiProxy> {
  const agent = new Agent({ keepAlive: true, ca: readFileSync(plane.certificateAuthority) });
  const streams = new Map<ServerResponse, Stream>();

  async function handle(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = "GET", url = "/", headers } = incoming;
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const { pathname: path, searchParams: query } = new URL(url, plane.server);
    const isWatch = ["true", "1"].includes(query.get("watch") ?? "");
    const request = { method, path, query, headers, body: body.toString(), isWatch };
    proxy.requests.push(request);
    const fault = await proxy.hook?.(request);
    if (fault === "hang" || (isWatch && response.destroyed)) return;
    if (fault === "reset") return void response.destroy();
    if (typeof fault === "object") return answerWith(fault, response);

    const options = { agent, method, path: url, headers: { ...headers, host: new URL(plane.server).host } };
    const outgoing = httpsRequest(plane.server, options, (answer) => {
      if (fault === "lose-response") {
        answer.on("error", () => {}).resume();
        return void response.destroy();
      }
      const stream = { request, answer, frozen: false };
      answer.on("error", breakOff);
      if (response.destroyed) return void answer.destroy();
      if (isWatch && answer.statusCode === 200) streams.set(response, stream);
      response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
      answer.pipe(response);
    });
    const breakOff = () => streams.get(response)?.frozen || response.destroy();
    response.on("close", () => {
      streams.delete(response);
      if (isWatch) outgoing.destroy();
    });
    outgoing.on("error", breakOff).end(body);
  }

  // An error in a hook is left unhandled, which fails the test run.
  const server = createServer({ keepAliveTimeout: 0 }, handle);
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const proxy: ApiProxy = {
    url,
    kubeconfig: await plane.kubeconfigFor(identity, { server: url }),
    hook,
    requests: [],
    openStreams: () => [...streams.values()].filter(({ frozen }) => !frozen).map(({ request }) => request),
    freezeStreams() {
      for (const stream of streams.values()) {
        stream.frozen = true;
        stream.answer.unpipe().resume();
      }
    },
    cutStreams() {
      for (const response of streams.keys()) response.destroy();
      streams.clear();
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      agent.destroy();
      await closed;
    },
  };
  return proxy;
}

function answerWith({ status, headers, body }: Exclude<Fault, string>, response: ServerResponse): void {
  const content = body ?? { apiVersion: "v1", kind: "Status", status: "Failure", code: status, message: "injected" };
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(typeof content === "string" ? content : JSON.stringify(content));
}
