import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import type { AddressInfo } from "node:net";
import { connect, type KubeClient } from "../../shared/kube/client.ts";
import type { ControlPlane, Identity } from "../local/control-plane.ts";

export interface Gateway {
  client: KubeClient;
  close(): void;
}

/**
 * A reverse proxy on loopback in front of the API server. It answers the requests that `hasNoRoute` picks with a plain
 * 404 of its own. It speaks real HTTP, because it is the client that has to tell that from the API server's 404.
 */
export async function startGateway(
  plane: ControlPlane,
  identity: Identity,
  hasNoRoute: (request: IncomingMessage) => boolean,
): Promise<Gateway> {
  const agent = new Agent({ keepAlive: true, ca: readFileSync(plane.certificateAuthority) });
  const server = createServer((incoming, response) => {
    if (hasNoRoute(incoming)) {
      response.writeHead(404, { "content-type": "text/plain" }).end("404 page not found\n");
      return;
    }
    const { method, url: path, headers } = incoming;
    const outgoing = request(plane.server, { agent, method, path, headers }, (answer) => {
      answer.on("error", () => response.destroy()).pipe(response.writeHead(answer.statusCode ?? 502, answer.headers));
    });
    incoming.pipe(outgoing.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const client = await connect({ kubeconfig: await plane.kubeconfigFor(identity, { server: url }) });
  return {
    client,
    close() {
      client.close();
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
