import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { afterAll } from "vitest";
import { type UntilOptions, until } from "../../infra/testing/wait.ts";
import { isRecord, type JsonObject, tryParseJson } from "../../shared/json.ts";

export interface ProcessOptions {
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** All of its standard input. */
  input?: string;
}

export interface Finished {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

const CLI = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));
const running = new Set<TestProcess>();

// Importing this module is enough: whatever a test file has left running ends with that file.
afterAll(() => Promise.all([...running].map((child) => child.kill())).then(() => {}));
process.on("exit", () => {
  for (const child of running) void child.kill();
});

/** `unmoor ...args`, from the bundle. To end it with its test: `onTestFinished(() => child.stop())`. */
export function startCli(args: string[], options?: ProcessOptions): TestProcess {
  return new TestProcess(process.execPath, [CLI, ...args], options);
}

/** Resolves whatever the exit code is. */
export function runCli(args: string[], options?: ProcessOptions): Promise<Finished> {
  return startCli(args, options).finished;
}

export class TestProcess {
  stdout = "";
  stderr = "";
  readonly finished: Promise<Finished>;
  readonly #child: ChildProcessWithoutNullStreams;

  constructor(command: string, args: string[], { env, cwd, input }: ProcessOptions = {}) {
    this.#child = spawn(command, args, { cwd, env: { ...process.env, ...env } });
    running.add(this);
    for (const stream of ["stdout", "stderr"] as const) {
      this.#child[stream].setEncoding("utf8").on("data", (text) => {
        this[stream] += text;
      });
    }
    // It may well end without reading its input.
    this.#child.stdin.on("error", () => {}).end(input);
    this.finished = new Promise<Finished>((resolve, reject) => {
      this.#child.on("error", reject);
      this.#child.on("close", (code, signal) => resolve({ code, signal, stdout: this.stdout, stderr: this.stderr }));
    }).finally(() => running.delete(this));
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** The complete lines of standard output, then those of standard error. */
  lines(): string[] {
    return [this.stdout, this.stderr].flatMap((text) => text.split("\n").slice(0, -1));
  }

  /** The lines that are JSON objects. */
  logs(): JsonObject[] {
    return this.lines().map(tryParseJson).filter(isRecord);
  }

  /** The first match, in lines already printed or still to come. */
  waitForLine(pattern: RegExp, options?: UntilOptions): Promise<RegExpMatchArray> {
    const find = () =>
      this.lines()
        .find((line) => line.match(pattern))
        ?.match(pattern);
    return this.#waitFor(`a line matching ${pattern}`, find, options);
  }

  /** The first log entry that has this message, has these fields, or passes this check. */
  waitForLog(
    wanted: string | JsonObject | ((entry: JsonObject) => unknown),
    options?: UntilOptions,
  ): Promise<JsonObject> {
    const fields = Object.entries(typeof wanted === "string" ? { message: wanted } : wanted);
    const hasFields = (entry: JsonObject) => fields.every(([key, value]) => isDeepStrictEqual(entry[key], value));
    const [check, shown] =
      typeof wanted === "function" ? [wanted, String(wanted)] : [hasFields, JSON.stringify(wanted)];
    return this.#waitFor(`the log entry ${shown}`, () => this.logs().find(check), options);
  }

  /** Resolves once it has ended. */
  kill(signal: NodeJS.Signals = "SIGKILL"): Promise<Finished> {
    this.#child.kill(signal);
    return this.finished;
  }

  async stop(): Promise<void> {
    await this.kill();
  }

  async #waitFor<T>(description: string, find: () => T | null | undefined, options?: UntilOptions): Promise<T> {
    const context = () => this.lines().slice(-40).join("\n");
    await until(description, () => find() || !running.has(this), { context, ...options });
    const found = find();
    if (found) return found;
    const { code, signal } = await this.finished;
    throw new Error(`the process ended (${signal ?? `code ${code}`}) without ${description}\n${context()}`);
  }
}
