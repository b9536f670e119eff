import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:https";
import { connect as connectTcp } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { folderWith, listen, selfSigned } from "../../test/support/loopback.ts";
import { until } from "../../test/support/wait.ts";
import { connect, KubeClient } from "./client.ts";
import { isUnavailable, UnreachableError } from "./errors.ts";
import { MAX_CONNECTIONS } from "./transport.ts";

const identity = selfSigned("server");

/** Unless `handle` says that it has answered, the answer tells the caller what was seen of it. */
async function start(handle = () => false) {
  let count = 0;
  const server = createServer({ ...identity, requestCert: true, rejectUnauthorized: false }, (request, response) => {
    if (handle(request, response, ++count)) return;
    const name = request.socket.getPeerCertificate().subject?.CN;
    response.end(JSON.stringify({ url: request.url, authorization: request.headers.authorization, name }));
  });
  const { port, sockets } = await listen(Object.assign(server, { keepAliveTimeout: 0 }));
  const open = ({ user = {}, cluster = {}, ...options } = {}) => {
    const where = {
      server: `https://127.0.0.1:${port}`,
      caData: btoa(identity.cert),
      ...cluster,
    };
    const client = new KubeClient({ cluster: where, user, namespace: "default" }, options);
    onTestFinished(() => client.close());
    return Object.assign(client, { ask: (request) => client.transport.request({ path: "/", ...request }) });
  };
  return { port, sockets, open, count: () => count };
}

async function startProxy(port) {
  const targets = [];
  const proxy = createHttpServer().on("connect", (request, socket) => {
    targets.push(request.url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(connectTcp(port, "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  return { proxyUrl: `http://127.0.0.1:${(await listen(proxy)).port}`, targets };
}

function advanceClock(seconds) {
  vi.setSystemTime(Date.now() + seconds * 1000);
  onTestFinished(() => void vi.useRealTimers());
}

const refusing = (token) => (request, response) =>
  request.headers.authorization === `Bearer ${token}` && response.writeHead(401).end();

describe("connections", () => {
  test("one connection serves many requests", async () => {
    const { open, sockets } = await start();
    const client = open();
    for (let round = 0; round < 10; round++) await client.ask();
    advanceClock(60);
    await client.ask();
    expect(sockets).toHaveLength(1);
  });

  test("so does one tunnel through proxy-url", async () => {
    const { open, port } = await start();
    const { proxyUrl, targets } = await startProxy(port);
    const client = open({ cluster: { proxyUrl } });
    for (let round = 0; round < 10; round++) await client.ask();
    expect(targets).toEqual([`127.0.0.1:${port}`]);
  });

  test("a path in the server's URL goes before every request, and the query is escaped", async () => {
    const { open, port } = await start();
    const client = open({ cluster: { server: `https://127.0.0.1:${port}/clusters/one/` } });
    const { url } = await client.ask({ path: "/api", query: { a: "b=c&d", none: undefined } });
    expect(url).toBe("/clusters/one/api?a=b%3Dc%26d");
  });

  test("a server with another certificate gets no request", async () => {
    const { open, count } = await start();
    const client = open({ cluster: { caData: btoa(selfSigned("other").cert) } });
    await expect(client.ask()).rejects.toThrow(/cannot reach the API server.*certificate/);
    expect(count()).toBe(0);
  });

  test.for([
    ["headers", () => true],
    ["the rest of the body", (_, response) => response.write("{") || true],
  ])("waiting for %s has a time limit", async ([, handle]) => {
    const error = await (await start(handle))
      .open({ timeoutMs: 200 })
      .ask()
      .catch((error) => error);
    expect(error.message).toContain("no answer within 0.2 s");
    expect(isUnavailable(error)).toBe(true);
  });

  test("a request on a connection that was just closed is repeated, unless it is a POST", async () => {
    const { open, count } = await start((request, _, count) => count % 2 === 0 && request.socket.destroy());
    const client = open();
    await client.ask();
    await client.ask();
    await expect(client.ask({ method: "POST", body: {} })).rejects.toThrow(UnreachableError);
    expect(count()).toBe(4);
  });

  test("a 429 is repeated no sooner than Retry-After says", async () => {
    const times = [];
    const { open } = await start(
      (_, response) => times.push(performance.now()) === 1 && response.writeHead(429, { "retry-after": "2" }).end(),
    );
    await open().ask();
    expect(times[1] - times[0]).toBeGreaterThan(1990);
  });

  test("a server that stays busy is reported in the end", async () => {
    const { open, count } = await start((_, response) => response.writeHead(429, { "retry-after": "0.01" }).end());
    await expect(open().ask()).rejects.toMatchObject({ status: 429 });
    expect(count()).toBe(5);
  });

  test("a login page is not taken for a cluster without kinds", async () => {
    const { open } = await start((_, response) => response.end("<html>Sign in</html>"));
    await expect(open().resource({ group: "apps", kind: "Deployment" })).rejects.toThrow(UnreachableError);
  });
});

describe("the bound on connections", () => {
  const times = (count, action) => Array.from({ length: count }, action);

  /** A client whose every connection is busy with a request that the server holds until `release`. */
  async function saturated(options) {
    const held = [];
    const server = await start((request, response) => request.url === "/held" && held.push(response));
    const client = server.open(options);
    const busy = Promise.allSettled(times(MAX_CONNECTIONS, () => client.ask({ path: "/held" })));
    await vi.waitUntil(() => held.length === MAX_CONNECTIONS, { timeout: 30_000 });
    return { ...server, client, busy, release: () => held.map((response) => response.end("{}")) };
  }

  test.for(["directly", "through a proxy"])("holds for 300 requests at once, sent %s", async (way) => {
    const { open, port, sockets } = await start();
    const client = open({ cluster: way === "directly" ? {} : { proxyUrl: (await startProxy(port)).proxyUrl } });
    await Promise.all(times(300, () => client.ask()));
    expect(sockets.length).toBeLessThanOrEqual(MAX_CONNECTIONS);
  });

  test("is not used up by watches", async () => {
    const { open } = await start((request, response) => request.url === "/watch" && (response.write("{}") || true));
    const client = open();
    await Promise.all(times(MAX_CONNECTIONS + 1, () => client.transport.stream({ path: "/watch" })));
    expect(await client.ask()).toEqual({ url: "/" });
  });

  test("does not delay a watch", async () => {
    const { client } = await saturated();
    expect((await client.transport.stream({ path: "/" })).statusCode).toBe(200);
  });

  test("makes a request wait without that counting towards its time limit", async () => {
    const timeoutMs = 15_000;
    const held = [];
    const { open } = await start((request, response) => request.url === "/held" && held.push(response));
    const client = open({ timeoutMs });
    await client.ask();
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const answers = Promise.all(times(2 * MAX_CONNECTIONS, () => client.ask({ path: "/held" })));
    // Each round takes two thirds of the limit, so the second ends well after the limit has passed.
    for (let round = 0; round < 2; round++) {
      while (held.length < MAX_CONNECTIONS) await new Promise(setImmediate);
      vi.advanceTimersByTime((timeoutMs * 2) / 3);
      for (const response of held.splice(0)) response.end("{}");
    }
    expect(await answers).toHaveLength(2 * MAX_CONNECTIONS);
  });

  test("lets beforeSend stop a request after its wait", async () => {
    let leads = true;
    const beforeSend = () => {
      if (!leads) throw new Error("no longer the leader");
    };
    const { client, release, count } = await saturated({ beforeSend });
    const waiting = client.ask();
    await new Promise(setImmediate);
    leads = false;
    release();
    await expect(waiting).rejects.toThrow("no longer the leader");
    expect(count()).toBe(MAX_CONNECTIONS);
  });

  test("lets a waiting request be aborted, or ended by closing the client", async () => {
    const { client, busy, count } = await saturated();
    const controller = new AbortController();
    const [aborted, waiting] = [client.ask({ signal: controller.signal }), client.ask()];
    controller.abort(new Error("enough"));
    await expect(aborted).rejects.toThrow("enough");
    await new Promise(setImmediate);
    client.close();
    await expect(waiting).rejects.toThrow(UnreachableError);
    expect((await busy).filter(({ status }) => status === "rejected")).toHaveLength(MAX_CONNECTIONS);
    expect(count()).toBe(MAX_CONNECTIONS);
  });
});

describe("credentials in files", () => {
  test.for([
    [{ token: "written" }, "Bearer written"],
    [{ username: "ann", password: "pw" }, `Basic ${btoa("ann:pw")}`],
    [
      { "auth-provider": { name: "gcp", config: { "access-token": "kept", expiry: "2999-01-01T00:00:00Z" } } },
      "Bearer kept",
    ],
  ])("a kubeconfig's user %j is sent as %s", async ([user, authorization]) => {
    const cluster = { server: `https://127.0.0.1:${(await start()).port}`, "certificate-authority": "ca.crt" };
    const config = JSON.stringify({
      contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
      clusters: [{ name: "a", cluster }],
      users: [{ name: "a", user }],
    });
    const kubeconfig = join(folderWith({ config, "ca.crt": identity.cert }), "config");
    const client = await connect({ kubeconfig, context: "a" });
    onTestFinished(() => client.close());
    expect((await client.transport.request({ path: "/" })).authorization).toBe(authorization);
  });

  test("tls-server-name is the name that the server's certificate must have", async () => {
    const client = (await start()).open({ cluster: { tlsServerName: "other.example" } });
    await expect(client.ask()).rejects.toThrow(/does not match/);
  });

  test("a rotated token is picked up in time, and at once after a 401", async () => {
    const tokenFile = join(folderWith({ token: "one\n" }), "token");
    let revoked = "";
    const client = (await start((...exchange) => refusing(revoked)(...exchange))).open({ user: { tokenFile } });
    expect((await client.ask()).authorization).toBe("Bearer one");
    writeFileSync(tokenFile, "two");
    advanceClock(31);
    expect((await client.ask()).authorization).toBe("Bearer two");
    revoked = "two";
    await expect(client.ask()).rejects.toMatchObject({ status: 401 });
    writeFileSync(tokenFile, "three");
    expect((await client.ask()).authorization).toBe("Bearer three");
  });

  test("a rotated certificate is presented on a new connection, and the old one closes", async () => {
    const folder = folderWith(selfSigned("one"));
    const { open, sockets } = await start();
    const client = open({ user: { certFile: join(folder, "cert"), keyFile: join(folder, "key") } });
    expect((await client.ask()).name).toBe("one");
    for (const [name, content] of Object.entries(selfSigned("two"))) writeFileSync(join(folder, name), content);
    advanceClock(31);
    expect((await client.ask()).name).toBe("two");
    await until("the old connection to close", () => sockets[0].destroyed);
  });

  test("in a Pod, its service account is used", async () => {
    const folder = folderWith({ token: "mounted", "ca.crt": identity.cert, namespace: "shop\n" });
    const env = { HOME: folder, KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: (await start()).port };
    const client = await connect({ env, serviceAccountFolder: folder });
    onTestFinished(() => client.close());
    expect((await client.transport.request({ path: "/" })).authorization).toBe("Bearer mounted");
    expect(client.namespace).toBe("shop");
  });

  test("impersonation that cannot be honoured is refused", async () => {
    const { open } = await start();
    expect(() => open({ user: { impersonateUser: "viewer", "as-groups": ["viewers"] } })).toThrow(
      "as-groups is not supported",
    );
  });
});

describe("exec plugins", () => {
  const apiVersion = "client.authentication.k8s.io/v1";
  const HANG = "setInterval(() => {}, 1000)";
  const printing = (status) =>
    `console.log(JSON.stringify({ status: { token: "run" + run, ...${JSON.stringify(status)} } }))`;

  /** `script` knows which `run` it is. */
  function plugin(script, extra = {}) {
    const log = join(folderWith(), "log");
    const record = `fs.appendFileSync(process.env.LOG, JSON.stringify({ pid: process.pid, info: process.env.KUBERNETES_EXEC_INFO }) + "\\n");
      const run = fs.readFileSync(process.env.LOG, "utf8").trim().split("\\n").length;`;
    const env = [{ name: "LOG", value: log }];
    return {
      user: { exec: { apiVersion, command: process.execPath, args: ["-e", record + script], env, ...extra } },
      runs: () => (existsSync(log) ? readFileSync(log, "utf8").trim().split("\n").map(JSON.parse) : []),
    };
  }

  function hasEnded(pid) {
    try {
      return !process.kill(pid, 0);
    } catch {
      return true;
    }
  }

  test("concurrent calls share one process, which is told about the cluster", async () => {
    const { user, runs } = plugin(printing({}), { provideClusterInfo: true });
    const { open, port } = await start();
    const client = open({ user });
    const answers = await Promise.all(Array.from({ length: 8 }, () => client.ask()));
    advanceClock(3600);
    answers.push(await client.ask());
    expect(answers.map(({ authorization }) => authorization)).toEqual(Array(9).fill("Bearer run1"));
    expect(runs().map(({ info }) => JSON.parse(info))).toMatchObject([
      {
        apiVersion,
        kind: "ExecCredential",
        spec: { interactive: false, cluster: { server: `https://127.0.0.1:${port}` } },
      },
    ]);
  });

  test("it runs again when its token expires", async () => {
    const { user } = plugin(printing({ expirationTimestamp: new Date(Date.now() + 3_600_000) }));
    const client = (await start()).open({ user });
    await client.ask();
    advanceClock(3601);
    expect((await client.ask()).authorization).toBe("Bearer run2");
  });

  test("many 401s for an unexpired token cause one more run", async () => {
    const { user, runs } = plugin(printing({ expirationTimestamp: "2999-01-01T00:00:00Z" }));
    const client = (await start(refusing("run1"))).open({ user });
    await Promise.all(Array.from({ length: 8 }, () => client.ask()));
    expect(runs()).toHaveLength(2);
  });

  test("a certificate that it issues is presented", async () => {
    const { cert, key } = selfSigned("issued");
    const { user } = plugin(printing({ token: null, clientCertificateData: cert, clientKeyData: key }));
    expect(await (await start()).open({ user }).ask()).toEqual({ url: "/", name: "issued" });
  });

  test("a failure is quoted, and the next call tries again", async () => {
    const { user } = plugin(`if (run === 1) { console.error("log in first"); process.exit(3); } ${printing({})}`);
    const client = (await start()).open({ user });
    await expect(client.ask()).rejects.toThrow(/no credentials.*code 3: log in first/);
    expect((await client.ask()).authorization).toBe("Bearer run2");
  });

  test("output that is no credential is not quoted", async () => {
    const client = (await start()).open(plugin('console.log("secret")'));
    await expect(client.ask()).rejects.toThrow(/printed no token or certificate$/);
  });

  test("a missing plugin is named, with its hint", async () => {
    const { user } = plugin("", { command: join(folderWith(), "absent"), installHint: "Install it first." });
    await expect((await start()).open({ user }).ask()).rejects.toThrow("absent was not found. Install it first.");
  });

  test("one that hangs has a time limit", async () => {
    const client = (await start()).open({ user: plugin(HANG).user, pluginTimeoutMs: 300 });
    await expect(client.ask()).rejects.toThrow("gave no answer within 0.3 s");
  });

  test("a caller can stop waiting for it, and closing the client ends it", async () => {
    const { user, runs } = plugin(HANG);
    const client = (await start()).open({ user });
    await expect(client.ask({ signal: AbortSignal.timeout(50) })).rejects.toMatchObject({ name: "TimeoutError" });
    const { pid } = await until("the plugin to start", () => runs()[0]);
    client.close();
    await until("the plugin to end", () => hasEnded(pid), { timeout: 30_000 });
  });
});
