import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { listen, selfSigned } from "../../test/support/loopback.ts";
import { until } from "../../test/support/wait.ts";
import { Pool, StaleConnection } from "./pool.ts";

const echo = async (request, response) => response.end(await text(request));

function client(origin, options) {
  const pool = new Pool(new URL(origin), options);
  onTestFinished(() => pool.close());
  const send = (request) => pool.send({ method: "POST", path: "/", headers: {}, timeoutMs: 60_000, ...request });
  return { pool, send };
}

async function start(handle = echo) {
  const { port, sockets } = await listen(createServer({ keepAliveTimeout: 0 }, handle));
  const allClosed = () =>
    until("every socket to close", () => sockets.length > 0 && sockets.every((socket) => socket.destroyed));
  return { ...client(`http://127.0.0.1:${port}`), sockets, allClosed };
}

test("concurrent requests each get their own answer, however large, and their connections are used again", async () => {
  const { send, sockets } = await start();
  const bodies = Array.from({ length: 8 }, (_, index) => `${index}é😀`.repeat(5 ** index));
  for (let round = 0; round < 3; round++) {
    const answers = await Promise.all(bodies.map((body) => send({ body })));
    expect(answers.map(({ body }, index) => body.toString() === bodies[index])).not.toContain(false);
  }
  expect(sockets).toHaveLength(8);
});

test.each([
  [
    { headers: { authorization: "hunter2\r\nx: y" } },
    /^the header "authorization" has a character that HTTP does not allow$/,
  ],
  [{ headers: { "a: b\r\nc": "d" } }, /has a character that HTTP does not allow/],
  [{ path: "/a b" }, /path has a character that is not escaped/],
])("%j is never sent", async (request, message) => {
  const { send, sockets } = await start();
  await expect(send(request)).rejects.toThrow(message);
  await send();
  expect(sockets).toHaveLength(1);
});

test("only a used connection that closes before any answer counts as stale", async () => {
  const { send } = await start((request, response) => {
    if (request.url === "/") response.end();
    else if (request.url === "/half") response.write("a", () => request.socket.end());
    else request.socket.destroy();
  });
  const failure = (path) => send({ path }).catch((error) => error);
  expect(await failure("/none")).not.toBeInstanceOf(StaleConnection);
  await send();
  expect(await failure("/none")).toBeInstanceOf(StaleConnection);
  await send();
  const cutOff = await failure("/half");
  expect(cutOff).not.toBeInstanceOf(StaleConnection);
  expect(cutOff.message).toBe("the answer was cut off");
});

test("an idle connection on which the server speaks is dropped, so that it answers no later request", async () => {
  const { send, sockets, allClosed } = await start();
  await send();
  sockets[0].write("HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n");
  await allClosed();
  expect((await send()).status).toBe(200);
});

test("a request that times out takes the idle connections with it", async () => {
  const { send, allClosed } = await start((request, response) => request.url === "/" && response.end());
  await Promise.all([send(), send()]);
  await expect(send({ path: "/silent", timeoutMs: 20 })).rejects.toThrow("no answer within 0.02 s");
  await allClosed();
});

test("a request ends when it is aborted, and when the pool is closed", async () => {
  let seen = 0;
  const { pool, send, allClosed } = await start(() => seen++);
  const controller = new AbortController();
  const results = [send({ signal: controller.signal }), send()].map((sent) => sent.catch(({ message }) => message));
  await until("both requests", () => seen === 2);
  controller.abort(new Error("enough"));
  pool.close();
  expect(await Promise.all(results)).toEqual(["enough", "the client was closed"]);
  await allClosed();
});

test("a retired pool finishes its request and keeps no connection", async () => {
  const { pool, send, allClosed } = await start();
  const answer = send({ body: "last" });
  pool.retire();
  expect(String((await answer).body)).toBe("last");
  await allClosed();
});

test("over TLS, nothing is sent to a server that is not trusted or has another name", async () => {
  const identity = selfSigned("server");
  let seen = 0;
  const { port } = await listen(createTlsServer(identity, (_request, response) => response.end(String(++seen))));
  const send = (tls) => client(`https://127.0.0.1:${port}`, { tls }).send();
  await expect(send({ ca: selfSigned("other").cert })).rejects.toThrow(/self.signed/);
  await expect(send({ ca: identity.cert, servername: "other.example" })).rejects.toThrow(/does not match/);
  expect(String((await send({ ca: identity.cert })).body)).toBe("1");
});
