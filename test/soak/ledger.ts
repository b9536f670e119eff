import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

export type Ledger = Awaited<ReturnType<typeof startLedger>>;

/** The world outside the cluster, on loopback. */
export async function startLedger() {
  const accounts = new Map<string, "open" | "closed" | "closed without the key">();
  const server = createServer(({ method, url, headers }, response) => {
    const name = url.slice(1);
    if (method === "PUT") accounts.set(name, "open");
    else if (accounts.get(name) === "open")
      accounts.set(name, headers.authorization ? "closed" : "closed without the key");
    response.writeHead(204).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    accounts,
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
