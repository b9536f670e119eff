import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { type Program, Supervisor } from "../../infra/local/supervisor.ts";
import { until } from "../../infra/testing/wait.ts";

type Role = "serve" | "watch";

/** Real `unmoor serve` and `unmoor watch` processes, with a relay between them that plays the function's Service. */
export async function startFleet(kubeconfigs: Record<Role, string>, onCrash: (error: Error) => void) {
  const supervisor = new Supervisor(resolve(tmpdir(), "unmoor-soak-"));
  const running = new Map<Role, Program>();
  let [started, servePort] = [0, 0];
  const relay = createServer((socket) => {
    if (!servePort) return void socket.destroy();
    const onward = connect(servePort, "127.0.0.1");
    for (const [from, to] of [
      [socket, onward],
      [onward, socket],
    ]) {
      from.on("error", () => to.destroy()).pipe(to);
    }
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  const sink = ["--sink", `http://127.0.0.1:${(relay.address() as AddressInfo).port}`];

  async function start(role: Role) {
    const name = `${role}-${++started}`;
    const args = [
      role,
      resolve("test/soak/depot.ts"),
      "--kubeconfig",
      kubeconfigs[role],
      "--port",
      "0",
      ...(role === "watch" ? sink : []),
    ];
    const program = supervisor.run(name, process.execPath, [resolve("dist/cli.js"), ...args]);
    running.set(role, program);
    void program.exited.then(({ how }) => running.get(role) === program && onCrash(program.failure(how)));
    const log = join(supervisor.folder, `${name}.log`);
    const listening = () => existsSync(log) && /"listening".*?127\.0\.0\.1:(\d+)/.exec(readFileSync(log, "utf8"))?.[1];
    const port = Number(await until(`unmoor ${role} to listen`, listening));
    if (role === "serve") servePort = port;
  }

  await Promise.all([start("serve"), start("watch")]);
  return {
    start,
    async kill(role: Role) {
      const program = running.get(role);
      running.delete(role);
      if (role === "serve") servePort = 0;
      await program?.kill();
    },
    stop() {
      running.clear();
      relay.close();
      return supervisor.close();
    },
  };
}
