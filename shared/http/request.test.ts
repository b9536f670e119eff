import { Agent, createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../../test/support/loopback.ts";
import { until } from "../../test/support/wait.ts";
import { closeAll, StaleConnectionError, sendRequest } from "./index.ts";

const echo = async (request, response) => response.end(await text(request));

async function start(handle = echo) {
  const { port, sockets } = await listen(createServer({ keepAliveTimeout: 0 }, handle));
  const agent = new Agent({ keepAlive: true });
  onTestFinished(() => agent.destroy());
  const defaults = { agent, method: "POST", headers: {}, timeoutMs: 60_000 };
  const send = (request) => sendRequest(new URL(`http://127.0.0.1:${port}`), { ...defaults, ...request }, text);
  const allClosed = () =>
    until("every socket to close", () => sockets.length > 0 && sockets.every((socket) => socket.destroyed));
  return { agent, send, sockets, allClosed };
}

test.each(["POST", "DELETE"])("the body of a %s arrives whole", async (method) => {
  const { send } = await start();
  expect(await send({ method, body: "é😀" })).toBe("é😀");
});

test("a header with a line break is never sent, and the error does not quote it", async () => {
  const { send, sockets } = await start();
  const { message } = await send({ headers: { authorization: "hunter2\r\nx: y" } }).catch((error) => error);
  expect(message).toContain("authorization");
  expect(message).not.toContain("hunter2");
  await send();
  expect(sockets).toHaveLength(1);
});

test("only a used connection that closes before any answer counts as stale", async () => {
  const { send } = await start((request, response) => {
    if (request.url === "/") response.end();
    else if (request.url === "/half") response.write("a", () => request.socket.end());
    else request.socket.destroy();
  });
  const isStale = (path) => send({ path }).catch((error) => error instanceof StaleConnectionError);
  expect(await isStale("/none")).toBe(false);
  await send();
  expect(await isStale("/none")).toBe(true);
  await send();
  expect(await isStale("/half")).toBe(false);
});

test("a request that times out takes the idle connections with it", async () => {
  const { send, allClosed } = await start((request, response) => request.url === "/" && response.end());
  await Promise.all([send(), send()]);
  await expect(send({ path: "/silent", timeoutMs: 20 })).rejects.toThrow("no answer within 0.02 s");
  await allClosed();
});

test("a request ends when it is aborted, and when its agent is closed", async () => {
  let seen = 0;
  const { agent, send, allClosed } = await start(() => seen++);
  const controller = new AbortController();
  const [aborted, closed] = [send({ signal: controller.signal }), send()].map((sent) => sent.catch((error) => error));
  await until("both requests", () => seen === 2);
  controller.abort();
  expect((await aborted).name).toBe("AbortError");
  closeAll(agent);
  expect((await closed).message).toBe("the client was closed");
  await allClosed();
});
