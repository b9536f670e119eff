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
      "certificate-authority-data": btoa(identity.cert),
      ...cluster,
    };
    const client = new KubeClient({ cluster: where, user, namespace: "default" }, options);
    onTestFinished(() => client.close());
    return Object.assign(client, { ask: (request) => client.transport.request({ path: "/", ...request }) });
  };
  return { port, sockets, open, count: () => count };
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
    const targets = [];
    const proxy = createHttpServer().on("connect", (request, socket) => {
      targets.push(request.url);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      socket.pipe(connectTcp(port, "127.0.0.1").on("error", () => {})).pipe(socket);
    });
    const client = open({ cluster: { "proxy-url": `http://127.0.0.1:${(await listen(proxy)).port}` } });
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
    const client = open({ cluster: { "certificate-authority-data": btoa(selfSigned("other").cert) } });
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

describe("credentials in files", () => {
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
    const client = open({ user: { "client-certificate": join(folder, "cert"), "client-key": join(folder, "key") } });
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
    expect(() => open({ user: { as: "viewer", "as-groups": ["viewers"] } })).toThrow("as-groups is not supported");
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
