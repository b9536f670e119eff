import { once } from "node:events";
import { createServer, type Server, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { App } from "../../shared/host/index.ts";
import type { KeyPair } from "../deploy/index.ts";

// Senders and proxies close an idle connection sooner than this, so no event is sent on a socket that we are closing.
const KEEP_ALIVE_MS = 120_000;
const REQUEST_TIMEOUT_MS = 30_000;
const HEADERS_TIMEOUT_MS = 10_000;

export interface Listener {
  url: string;
  /** The address that was bound, which for a host name is known only now. */
  address: string;
  /** Replaces the certificate for new connections, on a listener that has TLS. */
  useKeyPair(pair: KeyPair): void;
  /** Stops accepting, finishes the requests in flight, and closes every connection. */
  close(): Promise<void>;
}

interface ListenOptions {
  host: string;
  port: number;
  tls?: KeyPair;
  headersTimeout?: number;
}

/** Serves an app on a socket. */
export async function listen(app: App, options: ListenOptions): Promise<Listener> {
  const { host, port, tls, headersTimeout = HEADERS_TIMEOUT_MS } = options;
  // Users' functions run in this process, and the adapter's own Request and Response differ from the standard ones.
  const handle = getRequestListener(app.fetch, { overrideGlobalObjects: false });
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
    const closed = new Promise((resolve) => response.on("close", resolve));
    // Shutdown waits for both: a pass goes on when its caller hangs up, and a response may outlast its handler.
    const done = Promise.allSettled([handle(request, response), closed]);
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
