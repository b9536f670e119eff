import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { folderWith, freePort, listen } from "../support/loopback.ts";
import { ROOT } from "../support/manual.ts";
import { commandsToFollow } from "../support/manual-commands.ts";
import { TestProcess } from "../support/process.ts";
import { CACHE, helmFolder, kubectlFolder, shellWith } from "./tools.ts";

const KEEPS_RUNNING = /^unmoor (dev|run|serve|watch|ui)\b/;
const IS_READY = /"message":"(listening|watching)"|http:\/\/127\.0\.0\.1:\d+\/\S{16}/;

interface Expected {
  exitCode?: number;
  /** The command waits for something. Once it has printed `when`, `act` brings that about. */
  when?: RegExp;
  act?: () => Promise<unknown>;
}

/** Somebody who types the commands of one page, each once, in a folder of their own. */
export class Reader {
  /** All that the page's commands have printed. */
  output = "";
  cwd = folderWith();
  readonly #left: string[];
  readonly #env: NodeJS.ProcessEnv;
  /** Where every http URL of a command leads. */
  #server?: string;

  constructor(page: string, kubeconfig: string) {
    this.#left = commandsToFollow(page);
    const [home, programs] = [folderWith(), folderWith()];
    writeFileSync(join(programs, "unmoor"), `#!/bin/sh\nexec "$NODE" "$CLI" "$@"\n`, { mode: 0o755 });
    this.#env = {
      ...shellWith(programs, helmFolder(4), kubectlFolder()),
      ...{ NODE: process.execPath, CLI: join(ROOT, "dist/cli.js"), KUBECONFIG: kubeconfig, PORT: "0" },
      ...{ HOME: home, XDG_STATE_HOME: home, XDG_CONFIG_HOME: home, XDG_DATA_HOME: home, XDG_CACHE_HOME: home },
      // `check` starts a control plane of its own, from the programs that are installed already.
      UNMOOR_CACHE_DIR: process.env.UNMOOR_CACHE_DIR || CACHE,
    };
    for (const folder of ["docs/examples", "infra/deploy/chart", "infra/deploy/policies"]) this.copy(folder, folder);
  }

  /** Gives the reader a file or a folder of the checkout under this name. */
  copy(source: string, name: string): void {
    cpSync(join(ROOT, source), join(this.cwd, name), { recursive: true });
  }

  write(name: string, text: string): void {
    mkdirSync(dirname(join(this.cwd, name)), { recursive: true });
    writeFileSync(join(this.cwd, name), text);
  }

  /** Types the page's next command that has this text. */
  async type(text: string, expected?: Expected): Promise<string> {
    const [command] = this.#left.splice(this.#indexOf(text), 1);
    const printed = await this.sh(command, expected);
    this.output += printed;
    return printed;
  }

  /** Types the commands that come before the next one with this text. */
  async upTo(text: string): Promise<void> {
    while (this.#indexOf(text) > 0) await this.type("");
  }

  async rest(): Promise<void> {
    while (this.#left.length > 0) await this.type("");
  }

  /** Starts the server that the page's URLs stand for. */
  async serve(command: string): Promise<void> {
    [this.#server] = /http:\/\/127\.0\.0\.1:\d+/.exec(await this.sh(command));
  }

  /** Runs a command. One that keeps running is waited for until it is ready, and but for `dev` lasts for the page. */
  async sh(shown: string, { exitCode = 0, when, act }: Expected = {}): Promise<string> {
    if (shown.startsWith("cd ")) {
      this.cwd = join(this.cwd, shown.slice(3));
      return "";
    }
    const command = await this.#adapted(shown);
    const keepsRunning = KEEPS_RUNNING.test(command);
    const args = ["--norc", "-eo", "pipefail", "-c", keepsRunning ? `exec ${command}` : command];
    const child = new TestProcess("bash", args, { cwd: this.cwd, env: this.#env });
    onTestFinished(() => child.stop());
    if (when) await child.waitForLine(when).then(act);
    if (command.startsWith("unmoor dev")) await child.waitForLine(/^export KUBECONFIG/).then(() => child.stop());
    else if (keepsRunning) await child.waitForLine(IS_READY);
    else expect((await child.finished).code, `${command}\n${child.stdout}${child.stderr}`).toBe(exitCode);
    return child.stdout + child.stderr;
  }

  /**
   * All that differs from the page. Every address is the test's own, `dev` starts no further control plane, nothing
   * asks a question, `scan` may find something stuck, and a wait has the common limit.
   */
  async #adapted(command: string): Promise<string> {
    if (command.includes("http://") && !this.#server) {
      const { port } = await listen(createServer((_, response) => response.writeHead(503).end()));
      this.#server = `http://127.0.0.1:${port}`;
    }
    const webhook = `https://127.0.0.1:${await freePort()}`;
    return command
      .replace(/^npx | &$/g, "")
      .replace(/(https?):\/\/[^/\s'"]+/g, (_, scheme) => (scheme === "http" ? this.#server : webhook))
      .replace(/(--(metrics-)?port) \d+/g, "$1 0")
      .replace("--host 0.0.0.0", "--host 127.0.0.1")
      .replace("/var/run/secrets/", "secrets/")
      .replace(/^unmoor dev .*/, '$& --kubeconfig "$KUBECONFIG"')
      .replace(/^unmoor (delete|release|uninstall) .*/, "$& --yes")
      .replace(/^unmoor scan.*/, "$& || [ $? = 3 ]")
      .replace(/^kubectl wait .*/, `$& --timeout=${process.env.UNMOOR_WAIT_SECONDS}s`);
  }

  #indexOf(text: string): number {
    const index = this.#left.findIndex((command) => command.includes(text));
    if (index < 0) throw new Error(`the page has no further command with "${text}"`);
    return index;
  }
}
