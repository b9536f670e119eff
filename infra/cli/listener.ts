import type { Hono } from "hono";
import { type Listener, listen } from "../../shared/host/listen.ts";
import { valueAt } from "../../shared/json.ts";
import type { Logger } from "../../shared/log.ts";
import { messageOf } from "../../shared/text.ts";
import { type ListenFlags, parsePort } from "./options.ts";

/** Listens on `--port`, else on `PORT`, else on `defaultPort`, and logs the URL. */
export async function openListener(app: Hono, flags: ListenFlags, defaultPort: number, log: Logger): Promise<Listener> {
  const { host = "127.0.0.1", port = portVariable() ?? defaultPort } = flags;
  const listener = await listen(app, { host, port }).catch((cause: unknown) => {
    const taken = valueAt(cause, ["code"]) === "EADDRINUSE";
    // A command that is content with any port does not fail over a variable that another process also read.
    if (taken && flags.port === undefined && defaultPort === 0) {
      log.warn("the port in PORT is in use, so a free one is taken", { port });
      return listen(app, { host, port: 0 });
    }
    const why = taken ? "it is in use; choose another with --port, or 0 for a free one" : messageOf(cause);
    throw new Error(`cannot listen on ${host} port ${port}: ${why}`, { cause });
  });
  log.info("listening", { url: listener.url });
  if (!/^(::1$|(::ffff:)?127\.)/.test(listener.address)) {
    log.warn("this listener is not on loopback, and nothing authenticates its callers", { url: listener.url });
  }
  return listener;
}

function portVariable(): number | undefined {
  const { PORT } = process.env;
  if (!PORT) return undefined;
  const port = parsePort(PORT);
  if (port === undefined) throw new Error(`the variable PORT must be a number from 0 to 65535, not "${PORT}"`);
  return port;
}
