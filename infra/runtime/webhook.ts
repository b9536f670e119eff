import { X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { createAdmissionApp, hasAdmissionHook } from "../../shared/admission/app.ts";
import { expiresSoon, followKeyPair, readKeyPair } from "../../shared/admission/key-pair.ts";
import { listen } from "../../shared/host/listen.ts";
import { valueAt } from "../../shared/json.ts";
import { hasStatus, isUnavailable } from "../../shared/kube/errors.ts";
import { messageOf } from "../../shared/text.ts";
import { DEFAULT_WEBHOOK_PORT, type WebhookFlags } from "../cli/options.ts";
import { defaultCertDir, portOf, registeredUrl } from "../deploy/webhook.ts";
import type { Service } from "./watch.ts";

type Host = Service & { flags: WebhookFlags };
type Close = () => Promise<void>;

const RETRY_MS = 2000;

/** Serves admission around `work`, since a function's edit of its own object's spec is reviewed like anybody's. */
export async function withWebhook(host: Host, work: () => Promise<void>): Promise<void> {
  const { webhookCertDir, webhookPort } = host.flags;
  const opened: Close[] = [];
  if (webhookCertDir !== undefined) {
    opened.push(await open(host, webhookCertDir, webhookPort ?? DEFAULT_WEBHOOK_PORT));
  } else if (webhookPort !== undefined) {
    const [url] = await registrations(host);
    if (!url) throw new Error('--webhook-port needs --webhook-cert-dir, or an earlier "unmoor install --webhook-url"');
    opened.push(await open(host, defaultCertDir(url), webhookPort));
  } else {
    // An API server that is down must not keep the rest from starting.
    await Promise.race([openRegistered(host, opened), delay(RETRY_MS, undefined, { ref: false })]);
  }
  try {
    await work();
  } finally {
    await Promise.all(opened.map((close) => close()));
  }
}

/** Serves what `install` registered from this machine. Another process may be doing so, so nothing here is fatal. */
async function openRegistered(host: Host, opened: Close[]): Promise<void> {
  const { log, stopping } = host;
  let urls: URL[] | undefined;
  while (!urls && !stopping.aborted) {
    urls = await registrations(host).catch((error: unknown) => {
      if (isUnavailable(error)) return delay(RETRY_MS, undefined, { ref: false });
      log[hasStatus(error, 403) ? "debug" : "warn"]("could not look for a registered webhook", { error });
      return [];
    });
  }
  for (const url of urls ?? []) {
    try {
      const folder = defaultCertDir(url);
      if (!existsSync(folder)) throw new Error("its certificates are elsewhere; give --webhook-cert-dir to serve it");
      opened.push(await open(host, folder, portOf(url)));
    } catch (error) {
      log.warn("a webhook is registered, but this process does not serve it", { url: url.origin, error });
    }
  }
}

async function registrations({ client, functions }: Host): Promise<URL[]> {
  const urls = await Promise.all(functions.filter(hasAdmissionHook).map((fn) => registeredUrl(client, fn)));
  return [...new Set(urls.flatMap((url) => url?.origin ?? []))].map((origin) => new URL(origin));
}

async function open({ functions, flags, log, stopping }: Host, folder: string, port: number): Promise<Close> {
  const { host = "127.0.0.1" } = flags;
  const tls = readKeyPair(folder);
  const app = createAdmissionApp(functions, { log, stopping });
  const listener = await listen(app, { host, port, tls }).catch((cause: unknown) => {
    const taken = valueAt(cause, ["code"]) === "EADDRINUSE";
    const why = taken ? "it is in use; choose another with --webhook-port" : messageOf(cause);
    throw new Error(`cannot serve the webhook on ${host} port ${port}: ${why}`, { cause });
  });
  const unfollow = followKeyPair(folder, tls, listener.useKeyPair, log);
  const certificate = new X509Certificate(tls.cert);
  log.info("serving the webhook", { url: listener.url, certificates: folder });
  if (expiresSoon(certificate)) log.warn("the webhook's certificate needs renewing", { expires: certificate.validTo });
  return () => {
    unfollow();
    return listener.close();
  };
}
