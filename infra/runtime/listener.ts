import { lookup } from "node:dns/promises";
import { type Auth, createAuth } from "../../shared/host/auth.ts";
import { type Listener, listen } from "../../shared/host/listen.ts";
import type { App, AppOptions } from "../../shared/host/routes/app.ts";
import { valueAt } from "../../shared/json.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import type { Logger } from "../../shared/log.ts";
import { messageOf } from "../../shared/text.ts";
import { type ListenFlags, parsePort } from "../cli/options.ts";

/** What an app needs to turn callers away. */
export type Defences = Pick<AppOptions, "auth" | "maxRequests">;

interface Host {
  client: KubeClient;
  flags: ListenFlags;
  log: Logger;
}

/** Listens on `--port`, else on `PORT`, else on `defaultPort`, and logs the URL. */
export async function openListener(
  service: Host,
  appFor: (defences: Defences) => App,
  defaultPort: number,
): Promise<Listener> {
  const { flags, log } = service;
  const { host = "127.0.0.1", port = portVariable() ?? defaultPort } = flags;
  // Resolved once, so that the address that is judged is the one that is bound.
  const { address } = await lookup(host).catch((cause: unknown) => {
    throw new Error(`cannot listen on ${host} port ${port}: ${messageOf(cause)}`, { cause });
  });
  const app = appFor({ auth: authFor(service, address), maxRequests: flags.maxRequests });
  const listener = await listen(app, { host: address, port }).catch((cause: unknown) => {
    const taken = valueAt(cause, ["code"]) === "EADDRINUSE";
    // A command that is content with any port does not fail over a variable that another process also read.
    if (taken && flags.port === undefined && defaultPort === 0) {
      log.warn("the port in PORT is in use, so a free one is taken", { port });
      return listen(app, { host: address, port: 0 });
    }
    const why = taken ? "it is in use; choose another with --port, or 0 for a free one" : messageOf(cause);
    throw new Error(`cannot listen on ${host} port ${port}: ${why}`, { cause });
  });
  log.info("listening", { url: listener.url });
  return listener;
}

function authFor({ client, flags, log }: Host, address: string): Auth | undefined {
  const { allowSender: allowSenders, audience, allowUnauthenticatedEvents } = flags;
  // In a Knative Service, a sidecar forwards the whole network's requests to loopback.
  const local = /^(::1$|(::ffff:)?127\.)/.test(address) && !process.env.K_SERVICE;
  if (local && !allowSenders && !audience && !allowUnauthenticatedEvents) return undefined;
  const auth = createAuth(client.transport, { allowSenders, audience, allowUnauthenticatedEvents }, log);
  if (allowUnauthenticatedEvents) log.warn("events are taken from anybody who can connect");
  else if (!allowSenders)
    log.warn("every event will be refused; give --allow-sender USERNAME or --allow-unauthenticated-events");
  return auth;
}

function portVariable(): number | undefined {
  const { PORT } = process.env;
  if (!PORT) return undefined;
  const port = parsePort(PORT);
  if (port === undefined) throw new Error(`the variable PORT must be a number from 0 to 65535, not "${PORT}"`);
  return port;
}
