import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { startControlPlane } from "../../infra/local/control-plane.ts";
import { until } from "../../infra/testing/wait.ts";
import { TestProcess } from "../support/process.ts";

describe("starting and ending", () => {
  /** The real programs behind scripts that note their process, their supervisor and their folder, and run `before`. */
  function observed(before = {}) {
    const root = mkdtempSync(join(tmpdir(), "unmoor-test-"));
    onTestFinished(() => rmSync(root, { recursive: true }));
    mkdirSync(join(root, "bin"));
    const scripts = Object.entries(inject("binaries")).map(([name, real]) => {
      const note = `echo $$ $PPID >> "$notes/pids"; pwd > "$notes/folder"`;
      const script = `#!/bin/sh\nnotes='${root}'\n${note}\n${before[name] ?? ""}\nexec '${real}' "$@"\n`;
      writeFileSync(join(root, "bin", name), script, { mode: 0o755 });
      return [name, join(root, "bin", name)];
    });
    const read = (name) => readFileSync(join(root, name), "utf8").trim();
    const leftovers = () => [
      ...new Set(read("pids").split(/\s+/).filter(isRunning)),
      ...[read("folder")].filter(existsSync),
    ];
    return { root, binaries: Object.fromEntries(scripts), read, leftovers };
  }

  function isRunning(pid) {
    try {
      process.kill(Number(pid), 0);
      // In a container, nobody may be there to collect an orphan that has ended.
      return process.platform !== "linux" || !readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z ");
    } catch {
      return false;
    }
  }

  /** Another process, which starts a control plane and has no handler for any signal. */
  function startOwner(binaries) {
    const source = JSON.stringify(fileURLToPath(new URL("../../infra/local/control-plane.ts", import.meta.url)));
    const script = `require("jiti").createJiti(${source}).import(${source})
      .then((local) => local.startControlPlane({ binaries: ${JSON.stringify(binaries)}, onProgress: console.log }))
      .then(() => console.log("ready"))`;
    const owner = new TestProcess(process.execPath, ["-e", script]);
    onTestFinished(() => owner.stop());
    return owner;
  }

  test("it moves on from a port that was taken at the last moment, reports a crash, and stops cleanly", async () => {
    const { root, binaries, read, leftovers } = observed({
      "kube-apiserver": `echo "$@" > "$notes/flags"; until [ -e "$notes/go" ]; do sleep 0.1; done`,
      "kube-controller-manager": `echo $$ > "$notes/manager"`,
    });
    const starting = startControlPlane({ binaries });
    const [, port] = await until("a port to be chosen", () => read("flags").match(/--secure-port=(\d+) /));
    const squatter = createServer((socket) => socket.destroy());
    await new Promise((resolve) => squatter.listen(Number(port), "127.0.0.1", resolve));
    onTestFinished(() => void squatter.close());
    writeFileSync(join(root, "go"), "");
    const plane = await starting;
    onTestFinished(() => plane.stop());
    expect(new URL(plane.server).port).not.toBe(port);

    process.kill(Number(read("manager")), "SIGKILL");
    expect((await plane.crashed).message).toMatch(/^kube-controller-manager was ended by SIGKILL; its output ends:/);
    await plane.stop();
    expect(leftovers()).toEqual([]);
  });

  test("a program that fails is quoted, and nothing is left", async () => {
    const { binaries, leftovers } = observed({ "kube-apiserver": 'set -- "$@" --no-such-flag' });
    await expect(startControlPlane({ binaries })).rejects.toThrow(/kube-apiserver exited with code 1.*no-such-flag/s);
    expect(leftovers()).toEqual([]);
  });

  test("a start that is abandoned leaves nothing", async () => {
    const { binaries, read, leftovers } = observed();
    const interrupt = new AbortController();
    const starting = startControlPlane({ binaries, signal: interrupt.signal });
    await until("a program to start", () => read("folder"));
    interrupt.abort(new Error("interrupted"));
    await expect(starting).rejects.toThrow("interrupted");
    await expect(leftovers()).toEqual([]);
  });

  test("nothing is left when the supervisor is killed", async () => {
    const { binaries, read, leftovers } = observed();
    const onProgress = (message) => {
      if (message.includes("controller-manager")) process.kill(Number(read("pids").split(/\s/)[1]), "SIGKILL");
    };
    await expect(startControlPlane({ binaries, onProgress })).rejects.toThrow("supervisor");
    await until("everything to go", () => leftovers().length === 0, { context: leftovers });
  });

  test.each([
    ["SIGINT", "starting"],
    ["SIGTERM", "starting"],
    ["SIGKILL", "ready"],
  ])("nothing is left after %s ends the owner of a control plane that is %s", async (signal, state) => {
    const { binaries, leftovers } = observed();
    const owner = startOwner(binaries);
    await owner.waitForLine(new RegExp(`^${state}`));
    await until("the supervisor, two programs and a folder to exist", () => leftovers().length >= 4);
    expect(await owner.kill(signal)).toMatchObject({ signal });
    await until("everything to go", () => leftovers().length === 0, { context: leftovers });
  });
});
