import { createServer } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { listen } from "../../test/support/loopback.ts";
import { KubeClient } from "./client.ts";
import { isUnavailable, KindNotServedError } from "./errors.ts";

const kind = { group: "apps", kind: "Deployment" };
const ref = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web" };
const object = { apiVersion: "apps/v1", kind: "Deployment", metadata: { namespace: "shop", name: "web" } };
const group = { name: "apps", versions: [{ version: "v1" }] };
const COLLECTION = "/apis/apps/v1/namespaces/shop/deployments";
const PLAIN = [404, "404 page not found\n"];

const status = (code, details = {}) => [code, { apiVersion: "v1", kind: "Status", status: "Failure", code, details }];
const page = (metadata) => ({ apiVersion: "apps/v1", kind: "DeploymentList", metadata, items: [object] });
const SERVED = {
  "/apis": { kind: "APIGroupList", groups: [group] },
  "/apis/apps": group,
  "/apis/apps/v1": {
    groupVersion: "apps/v1",
    resources: [{ name: "deployments", kind: "Deployment", namespaced: true }],
  },
  [COLLECTION]: page({}),
  [`${COLLECTION}/web`]: object,
};

/** A client of a server with one Deployment. `gateway` may answer in the server's place, with a status and a body. */
async function clientBehind(gateway) {
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://server");
    const [code, body] = gateway(pathname, searchParams) || (SERVED[pathname] ? [200, SERVED[pathname]] : PLAIN);
    response.writeHead(code).end(typeof body === "string" ? body : JSON.stringify(body));
  });
  const cluster = { server: `http://127.0.0.1:${(await listen(server)).port}` };
  const client = new KubeClient({ cluster, user: {}, namespace: "default" });
  onTestFinished(() => client.close());
  return client;
}

const REQUESTS = {
  get: (client) => client.get(ref),
  list: (client) => client.list(kind, { namespace: "shop" }),
  delete: (client) => client.delete(ref),
};
const LOOKUPS = {
  resource: (client) => client.resource(kind),
  kindsIn: (client) => client.kindsIn("apps"),
};
const WRITES = {
  create: (client) => client.create(object),
  apply: (client) => client.apply(object),
  patch: (client) => client.patch(ref, {}),
};

async function expectUnavailable(client, calls) {
  for (const [name, call] of Object.entries(calls)) {
    const outcome = await call(client).catch((error) => error);
    expect(isUnavailable(outcome), `${name} gave ${outcome}`).toBe(true);
  }
}

describe.for([
  ["a 404 in text", PLAIN],
  ["a 404 in HTML", [404, "<html><h1>Not Found</h1></html>"]],
  ["an empty 404", [404, ""]],
  ["a 404 in JSON that is no Status", [404, { message: "no route", details: { name: "web" } }]],
  ["a login page", [200, "<html>Sign in</html>"]],
  ["a 200 with other JSON", [200, { status: "Success" }]],
  ["a 200 with a failure", [200, status(404)[1]]],
  ["half of an answer", [200, JSON.stringify(page({})).slice(0, -20)]],
  ["the 503 of an aggregated API that is down", status(503)],
])("%s proves nothing", ([, answer]) => {
  test.for(["/", "/apis/apps", "/apis/apps/v1"])("on every path under %s", async (prefix) => {
    const client = await clientBehind((path) => path.startsWith(prefix) && answer);
    await expectUnavailable(client, { ...LOOKUPS, ...REQUESTS, ...WRITES });
  });

  test("for a kind that discovery lists", async () => {
    const client = await clientBehind((path) => path.startsWith(COLLECTION) && answer);
    await expectUnavailable(client, { ...REQUESTS, ...WRITES });
  });

  test("for a kind that was found before, and all is well afterwards", async () => {
    let broken = false;
    const client = await clientBehind(() => broken && answer);
    await client.get(ref);
    broken = true;
    await expectUnavailable(client, { ...REQUESTS, groups: () => client.discovery.groups() });
    broken = false;
    expect(await client.get(ref)).toEqual(object);
  });

  test("on the second page of a list", async () => {
    const pages = (query) => (query.has("continue") ? answer : [200, page({ continue: "more" })]);
    const client = await clientBehind((path, query) => path === COLLECTION && pages(query));
    await expectUnavailable(client, { list: REQUESTS.list });
  });
});

test.for([
  ["names nothing", status(404)],
  ["is about a proxy's own record of the cluster", status(404, { kind: "clusters", name: "production" })],
])("a Status that %s proves nothing", async ([, answer]) => {
  await expectUnavailable(await clientBehind(() => answer), { ...LOOKUPS, ...REQUESTS });
  await expectUnavailable(await clientBehind((path) => path.startsWith(COLLECTION) && answer), REQUESTS);
});

test.for([
  ["another object", { ...object, metadata: { name: "other" } }],
  ["a list from another group", { apiVersion: "v1", kind: "PodList", metadata: {}, items: [] }],
])("%s is not taken for the answer", async ([, body]) => {
  await expectUnavailable(await clientBehind((path) => path.startsWith(COLLECTION) && [200, body]), REQUESTS);
});

test.for([PLAIN, status(404)])("the core group is never missing", async (answer) => {
  const client = await clientBehind((path) => path === "/api/v1" && answer);
  await expectUnavailable(client, { resource: () => client.resource({ group: "", kind: "Secret" }) });
});

test("a Status that names the object proves its absence", async () => {
  const client = await clientBehind((path) => path.endsWith("/web") && status(404, { name: "web" }));
  expect([await client.get(ref), await client.delete(ref)]).toEqual([undefined, undefined]);
});

test("a group, version or kind that its list lacks is not served", async () => {
  const client = await clientBehind(() => undefined);
  expect(await client.kindsIn("other.dev")).toEqual([]);
  for (const missing of [{ group: "other.dev" }, { version: "v2" }, { kind: "Other" }, { group: "", version: "v2" }]) {
    await expect(client.list({ ...kind, ...missing })).rejects.toThrow(KindNotServedError);
  }
});
