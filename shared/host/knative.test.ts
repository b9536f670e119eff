import { EventEmitter, once } from "node:events";
import { createServer } from "node:http";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { listen } from "../../test/support/loopback.ts";
import { generateCrd } from "../crd/index.ts";
import { defineFunction } from "../definition/function.ts";
import { decodeReply, decodeTrigger, encodeEvent } from "../events/index.ts";
import { EventType } from "../events/protocol.ts";
import { KubeClient } from "../kube/client.ts";
import { createLogger, silentLogger } from "../log.ts";
import { OfflineCluster } from "../manifests/index.ts";
import { markKey } from "../stored/index.ts";
import { countHop } from "./follow-ups.ts";
import { createFunctionApp } from "./routes/functions.ts";

const resource = { group: "example.dev", version: "v1", kind: "Queue", spec: z.object({}) };
const type = { apiVersion: "example.dev/v1", kind: "Queue" };
const queue = { ...type, namespace: "shop", name: "orders" };

function host(options = {}, work = async () => {}) {
  const seen = { reconciled: [], log: "" };
  async function reconcile({ metadata }) {
    seen.reconciled.push(metadata.name);
    await work();
    return {};
  }
  const fn = defineFunction({ name: "mail", resource, reconcile });
  const objects = ["orders", "returns"].map((name) => ({ ...type, metadata: { name }, spec: {} }));
  const reader = new OfflineCluster(objects, { crds: [generateCrd(fn)], namespace: "shop" });
  const log = createLogger({ level: "debug", stream: { write: (line) => (seen.log += line) } });
  return { seen, app: createFunctionApp([fn], { reader, log }, options) };
}

function event(eventType: string, data: unknown, more = {}) {
  const attributes = { "ce-specversion": "1.0", "ce-id": "1", "ce-source": "https://10.96.0.1", "ce-type": eventType };
  const headers = { ...attributes, "content-type": "application/json", ...more };
  return { method: "POST", headers, body: typeof data === "string" ? data : JSON.stringify(data) };
}

describe("an ApiServerSource event", () => {
  const notice = (suffix: string, data: unknown) => event(`dev.knative.apiserver.${suffix}`, data);
  const secret = (metadata = {}) => ({
    ...{ apiVersion: "v1", kind: "Secret", data: { password: "canary" } },
    metadata: { namespace: "shop", name: "login", ...metadata },
  });
  const marker = (name: string) => ({ function: name, parent: { ...queue, uid: "u1" } });
  const markOf = (name: string) => ({
    labels: { [markKey(marker(name))]: "" },
    annotations: { [markKey(marker(name))]: JSON.stringify({ v: 1, ...marker(name) }) },
  });
  const ownedBy = (...names: string[]) => ({ ownerReferences: names.map((name) => ({ ...type, name, uid: "u1" })) });
  const whole = { ...type, metadata: { namespace: "shop", name: "orders" }, spec: { forged: true } };

  test.each(
    ["add", "update", "delete"].flatMap((verb) => [
      [`ref.${verb}`, queue],
      [`resource.${verb}`, whole],
    ]),
  )("of type %s starts a pass over the live object", async (suffix, data) => {
    const { app, seen } = host();
    const response = await app.request("/", notice(suffix, data));
    const reply = decodeReply(response.headers, await response.text());
    expect([reply.type, reply.inreplyto, seen.reconciled]).toEqual([EventType.reconcileCompleted, "1", ["orders"]]);
  });

  test.each([
    ["our mark", markOf("mail"), ["orders"]],
    ["two owners", ownedBy("orders", "a/b", "returns"), ["orders", "returns"]],
    ["a mark and an owner that are one", { ...markOf("mail"), ...ownedBy("orders") }, ["orders"]],
    ["the mark of a function that is elsewhere", markOf("fax"), []],
    ["no tie", {}, []],
  ])("about an object with %s wakes the parents that are ours", async (_name, metadata, parents) => {
    const { app, seen } = host();
    const { status } = await app.request("/", notice("resource.update", secret(metadata)));
    expect([status, seen.reconciled]).toEqual([parents.length > 0 ? 200 : 204, parents]);
  });

  test("may be as large as an object can be", async () => {
    const large = { ...secret(), data: { blob: "x".repeat(2 ** 21) } };
    expect((await host().app.request("/", notice("resource.add", large))).status).toBe(204);
  });

  test.each([
    [secret({ ...ownedBy("orders"), annotations: { applied: "canary" } }), 200],
    [secret({ name: 7 }), 400],
    ['{"data":{"password":canary}}', 400],
  ])("gives nothing of %j away", async (data, status) => {
    const { app, seen } = host();
    const response = await app.request("/", notice("resource.update", data));
    expect(response.status).toBe(status);
    expect(`${await response.text()}${seen.log}`).not.toContain("canary");
  });
});

describe("a follow-up", () => {
  test("for a function that is elsewhere is acknowledged", async () => {
    const foreign = event(EventType.stageCompleted, queue, { "ce-function": "fax" });
    expect((await host().app.request("/", foreign)).status).toBe(204);
  });

  test("that always leads to another is the last after 64 hops", () => {
    const followUp = { id: "1", source: "/", type: EventType.stageCompleted, data: queue };
    let reply = countHop({ ...followUp, type: EventType.resourceChanged }, followUp);
    let delivered = 0;
    for (; reply.type === EventType.stageCompleted && delivered < 1000; delivered++) {
      const { headers, body } = encodeEvent(reply);
      reply = countHop(decodeTrigger(headers, body), followUp);
    }
    expect([delivered, reply.type, reply.data.requeueAfterSeconds]).toEqual([64, EventType.teardownWaiting, 1]);
  });

  test.each(["-1", "many", "1.5"])("with %s hops is refused", async (hops) => {
    const response = await host().app.request("/", event(EventType.stageCompleted, queue, { "ce-hops": hops }));
    expect([response.status, await response.text()]).toEqual([400, expect.stringContaining("hops")]);
  });
});

test("overload answers 429 with Retry-After, spares the probes, and passes", async () => {
  const slow = new EventEmitter();
  const released = once(slow, "release");
  const { app } = host({ maxRequests: 1 }, () => slow.emit("entered") && released);
  const send = () => app.request("/", event(EventType.resourceChanged, queue));
  const entered = once(slow, "entered");
  const first = send();
  await entered;
  const others = [await send(), await app.request("/reconcile/mail/shop/orders", { method: "POST" })];
  for (const { status, headers } of others) expect([status, headers.get("retry-after")]).toEqual([429, "1"]);
  expect((await app.request("/readyz")).status).toBe(200);
  slow.emit("release");
  expect([(await first).status, (await send()).status]).toEqual([200, 200]);
});

test("no name in an event or a manual run can alter the path of a request to the API server", async () => {
  const paths = [];
  const server = createServer((request, response) => {
    paths.push(request.url);
    response.writeHead(404).end('{"kind":"Status","details":{"name":"x"}}');
  });
  const cluster = { server: `http://127.0.0.1:${(await listen(server)).port}` };
  const client = new KubeClient({ cluster, user: {}, namespace: "default" });
  onTestFinished(() => client.close());
  client.resource = async () => ({ ...resource, ...type, plural: "queues", namespaced: true, subresources: [] });
  const fn = defineFunction({ name: "mail", resource, reconcile: () => ({}) });
  const app = createFunctionApp([fn], { reader: client, writer: client, log: silentLogger });

  const pieces = ["a", ".", "..", "/", "\\", "?watch=1", "#", "%2F", "%2e", " ", "\t", "\r\n", "\0", ";", "／", "é"];
  const text = fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 3 }).map((parts) => parts.join(""));
  let requests = 0;
  const property = fc.asyncProperty(text, text, async (namespace, name) => {
    paths.length = 0;
    await app.request("/", event(EventType.resourceChanged, { ...type, namespace, name }));
    await app.request("/", event("dev.knative.apiserver.ref.add", { ...type, namespace, name }));
    const owned = {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { namespace, name: "p", ownerReferences: [{ ...type, name }] },
    };
    await app.request("/", event("dev.knative.apiserver.resource.add", owned));
    await app.request(`/reconcile/mail/${[namespace, name].map(encodeURIComponent).join("/")}`, { method: "POST" });
    for (const path of paths) {
      const { pathname, search, hash } = new URL(path, cluster.server);
      const segments = [...pathname.split("/").slice(1).map(decodeURIComponent), search, hash];
      expect(segments).toEqual(["apis", "example.dev", "v1", "namespaces", namespace, "queues", name, "", ""]);
    }
    requests += paths.length;
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
  expect(requests).toBeGreaterThan(50);
});
