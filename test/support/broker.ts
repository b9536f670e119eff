import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { claimedAudiences } from "../../shared/host/reviews.ts";
import type { Manifest } from "../../shared/kube/objects.ts";

/** An event in binary mode, which is all that unmoor sends. */
interface Message {
  attributes: Record<string, string>;
  body: string;
}

/** The chance of each mishap, for every event and Trigger. */
export interface Mishaps {
  drop: number;
  duplicate: number;
  /** By up to a third of a second, so that later events overtake it. */
  delay: number;
  /** The sender gets its 202 before any delivery, as from a broker with a log. */
  early: number;
}

export interface BrokerOptions {
  manifests: readonly Manifest[];
  /** The loopback URL of what a `ref` names. If nothing is there it throws, with the body of the gateway's 502. */
  locate(ref: { apiVersion: string; kind: string; name: string }): Promise<string>;
  /** What the broker proves itself with, to a destination that has an audience. */
  tokenFor(audience: string): Promise<string>;
  /** A Trigger that is not ready takes no event, and the sender is not told. */
  isReady(trigger: string): boolean;
  random(): number;
  mishaps: Mishaps;
  /** Whether it can store a body of this many bytes. The default broker has no limit, but one with a log has. */
  fits?(bytes: number): boolean;
}

const RETRIED = [404, 408, 409, 429];
const TTL = 255;

/** Numbers in [0, 1), the same for the same seed. */
export function seeded(seed: number): () => number {
  let state = seed;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

/** The names of the Triggers that take an event with these attributes. */
export function routesOf(manifests: readonly Manifest[], attributes: Record<string, string>): string[] {
  const each = (wanted: object, check) =>
    Object.entries(wanted).every(([name, value]) => name in attributes && check(attributes[name], value));
  const passes = (filter): boolean => {
    if (filter.all) return filter.all.every(passes);
    if (filter.any) return filter.any.some(passes);
    if (filter.not) return !passes(filter.not);
    if (filter.exact) return each(filter.exact, (actual, value) => actual === value);
    if (filter.prefix) return each(filter.prefix, (actual, value) => actual.startsWith(value));
    throw new Error(`the test broker has no filter ${JSON.stringify(filter)}`);
  };
  const triggers = manifests.filter(({ kind, spec }) => kind === "Trigger" && spec.filters.every(passes));
  return triggers.map(({ metadata }) => metadata.name);
}

/**
 * A stand-in for Knative's default broker, after requests that were recorded on version 1.22.1. Unlike that broker, it
 * also drops an event whose source and id it has seen, as CloudEvents allows.
 */
export async function startBroker(options: BrokerOptions) {
  const { manifests, locate, tokenFor, isReady, random, mishaps, fits = () => true } = options;
  const find = (kind: string, name?: string) =>
    manifests.find((manifest) => manifest.kind === kind && (name ?? manifest.metadata.name) === manifest.metadata.name);
  const { metadata, spec } = find("Broker");
  const { delivery } = spec;
  const path = `/${metadata.namespace}/${metadata.name}`;
  // Destinations have an audience only where OIDC is on, and then the broker has one too.
  const audience = delivery.deadLetterSink.audience && `eventing.knative.dev/broker${path}`;
  const seen = new Set<string>();
  const firstPauseMs = Number(/^PT([\d.]+)S$/.exec(delivery.backoffDelay)[1]) * 1000;
  const routed: (Message & { to: string[] })[] = [];
  const counts = { drop: 0, duplicate: 0, delay: 0, early: 0, retry: 0, deduplicated: 0 };
  const closing = new AbortController();
  const pause = (ms: number) => delay(ms).then(() => !closing.signal.aborted);
  const happens = (mishap: keyof Mishaps) => random() < mishaps[mishap] && ++counts[mishap];

  async function post(destination, { attributes, body }: Message) {
    const { ref, uri = "/", audience } = destination;
    const headers = {
      ...Object.fromEntries(Object.entries(attributes).map(([name, value]) => [`ce-${name}`, value])),
      ...{ "content-type": "application/json", "kn-namespace": metadata.namespace },
      ...(destination !== delivery.deadLetterSink && { prefer: "reply" }),
      ...(audience && { authorization: `Bearer ${await tokenFor(audience)}` }),
    };
    const response = await fetch(new URL(uri, await locate(ref)), { method: "POST", headers, body });
    const answer = { attributes: attributesIn(response.headers), body: await response.text() };
    const isEvent = "type" in answer.attributes;
    if (!response.ok) return { status: response.status, said: answer.body };
    return answer.body && !isEvent ? { status: 502 } : { status: response.status, reply: isEvent && answer };
  }

  async function postWithRetries(destination, message: Message) {
    for (let attempt = 0; ; attempt++) {
      const result = await post(destination, message).catch((error) => ({ status: 502, said: error.message }));
      const retried = result.status >= 500 || RETRIED.includes(result.status);
      if (!retried || attempt === delivery.retry || !(await pause(firstPauseMs * 2 ** attempt))) return result;
      counts.retry++;
    }
  }

  /** False when the event is kept nowhere. */
  async function deliver(subscriber, message: Message, ttl: number): Promise<boolean> {
    if (happens("delay")) await pause(random() * 333);
    if (closing.signal.aborted) return false;
    const { status, said = "", reply } = await postWithRetries(subscriber, message);
    if (status < 300 && (!reply || (await publish(reply, ttl - 1)))) return true;
    // A failure without a body leaves no error attributes at all.
    const failure = said && {
      knativeerrordest: `http://${subscriber.ref.name}.${metadata.namespace}.svc.cluster.local`,
      knativeerrorcode: String(status),
      knativeerrordata: Buffer.from(said).toString("base64"),
    };
    const letter = { ...message, attributes: { ...message.attributes, knativebrokerttl: String(ttl), ...failure } };
    return !closing.signal.aborted && (await postWithRetries(delivery.deadLetterSink, letter)).status < 300;
  }

  async function publish({ attributes, body }: Message, ttl: number): Promise<boolean> {
    if (ttl === 0 || !fits(Buffer.byteLength(body))) return false;
    const identity = JSON.stringify([attributes.source, attributes.id]);
    if (seen.has(identity)) return Boolean(++counts.deduplicated);
    seen.add(identity);
    const to = routesOf(manifests, attributes);
    routed.push({ attributes, body, to });
    const message = { attributes: { ...attributes, knativearrivaltime: new Date().toISOString() }, body };
    const copies = to
      .filter(isReady)
      .flatMap((name) => (happens("drop") ? [] : happens("duplicate") ? [name, name] : [name]));
    const done = Promise.all(copies.map((name) => deliver(find("Trigger", name).spec.subscriber, message, ttl)));
    return Boolean(happens("early")) || (await done).every(Boolean);
  }

  async function take(request: IncomingMessage): Promise<number> {
    const message = { attributes: attributesIn(Object.entries(request.headers)), body: await text(request) };
    if (request.url !== path) return 404;
    if (audience && !claimedAudiences(request.headers.authorization ?? "")?.includes(audience)) return 401;
    if (!["id", "source", "type", "specversion"].every((name) => name in message.attributes)) return 400;
    if (!fits(Buffer.byteLength(message.body))) return 413;
    return (await publish(message, TTL)) ? 202 : 500;
  }

  const server = createServer((request, response) => {
    take(request).then(
      (status) => response.writeHead(status, { allow: "POST, OPTIONS" }).end(),
      () => response.destroy(),
    );
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`,
    /** What a sender's token must claim. Its signature is not checked. */
    audience,
    /** Every event that came in, replies included, with the Triggers that it met. */
    routed,
    counts,
    close(): void {
      closing.abort();
      server.close();
      server.closeAllConnections();
    },
  };
}

function attributesIn(headers: Iterable<[string, unknown]>): Record<string, string> {
  const own = [...headers].filter(([name]) => name.startsWith("ce-"));
  return Object.fromEntries(own.map(([name, value]) => [name.slice(3), String(value)]));
}
