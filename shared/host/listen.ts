import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { serveDirectly } from "./direct.ts";
import type { App } from "./routes/app.ts";

// Longer than the idle time of senders and proxies, so that they close first and no event meets a closing socket.
const KEEP_ALIVE_MS = 120_000;
const REQUEST_TIMEOUT_MS = 30_000;
const HEADERS_TIMEOUT_MS = 10_000;

type Handle = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** In PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

export interface Listener {
  url: string;
  /** The address that was bound, which for a host name is known only now. */
  address: string;
  /** For the connections to come, on a listener that has TLS. */
  useKeyPair(pair: KeyPair): void;
  /** Stops accepting, finishes the requests in flight, and closes every connection. */
  close(): Promise<void>;
}

export async function listen(
  app: App,
  {
    host,
    port,
    tls,
    headersTimeout = HEADERS_TIMEOUT_MS,
  }: { host: string; port: number; tls?: KeyPair; headersTimeout?: number },
): Promise<Listener> {
  let hono: Promise<Handle> | undefined;
  const throughHono: Handle = async (request, response) => {
    hono ??= import("@hono/node-server").then(({ getRequestListener }) =>
      getRequestListener(app.fetch, { overrideGlobalObjects: false }),
    );
    return (await hono)(request, response);
  };
  const inFlight = new Map<ServerResponse, Promise<unknown>>();
  const timeouts = {
    keepAliveTimeout: KEEP_ALIVE_MS,
    requestTimeout: REQUEST_TIMEOUT_MS,
    headersTimeout,
    // By default Node looks for overdue requests only every 30 s.
    connectionsCheckingInterval: headersTimeout / 10,
  };
  const secure = tls && createTlsServer({ ...timeouts, ...tls, handshakeTimeout: headersTimeout });
  const server: Server = secure ?? createServer(timeouts);
  server.on("request", (request, response) => {
    if (!server.listening) response.setHeader("connection", "close");
    const handled = serveDirectly(app, request, response) ?? throughHono(request, response);
    // Both, since a pass goes on when its caller hangs up, and a response is still being sent when its handler returns.
    const done = Promise.allSettled([handled, new Promise((closed) => response.on("close", closed))]);
    inFlight.set(
      response,
      done.then(() => inFlight.delete(response)),
    );
  });
  await once(server.listen(port, host), "listening");
  const { address, port: bound } = server.address() as AddressInfo;

  return {
    url: `${tls ? "https" : "http"}://${address.includes(":") ? `[${address}]` : address}:${bound}`,
    address,
    useKeyPair: (pair) => secure?.setSecureContext(pair),
    async close() {
      server.close();
      for (const response of inFlight.keys()) if (!response.headersSent) response.setHeader("connection", "close");
      // A closed server no longer enforces its request timeout, so a stalled upload would hold it for ever.
      const stalled = setInterval(() => {
        for (const { req } of inFlight.keys()) if (!req.complete) req.destroy();
      }, REQUEST_TIMEOUT_MS);
      while (inFlight.size > 0) await Promise.all(inFlight.values());
      clearInterval(stalled);
      server.closeAllConnections();
    },
  };
}
