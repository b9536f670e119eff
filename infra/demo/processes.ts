import { existsSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { tryParseJson, valueAt } from "../../shared/json.ts";
import { type Program, Supervisor } from "../local/index.ts";
import { waitFor } from "./wait.ts";

export interface StartedCommand {
  /** Where it listens. */
  url: string;
  /** Ends it with SIGKILL. */
  kill(): Promise<void>;
}

/** Runs other unmoor commands, each in a process of its own that cannot outlive this one. */
export class Processes {
  readonly #supervisor = new Supervisor(resolve(tmpdir(), "unmoor-demo-"));
  readonly #needed = new Set<Program>();
  readonly #signal: AbortSignal;
  readonly #onCrash: (error: Error) => void;
  #count = 0;

  constructor(signal: AbortSignal, onCrash: (error: Error) => void) {
    this.#signal = signal;
    this.#onCrash = onCrash;
  }

  /** Starts a command that listens, on a free port. */
  async start(command: string, args: readonly string[]): Promise<StartedCommand> {
    const name = `unmoor-${command}-${++this.#count}`;
    const all = [resolve(process.argv[1] ?? ""), command, ...args, "--port", "0", "--log-format", "json"];
    const program = this.#supervisor.run(name, process.execPath, all);
    this.#needed.add(program);
    void program.exited.then(({ how }) => this.#needed.has(program) && this.#onCrash(program.failure(how)));
    const log = join(this.#supervisor.folder, `${name}.log`);
    const url = await waitFor(`unmoor ${command} to listen`, () => listeningUrl(log), this.#signal);
    return {
      url,
      kill: () => {
        this.#needed.delete(program);
        return program.kill();
      },
    };
  }

  stop(): Promise<void> {
    this.#needed.clear();
    return this.#supervisor.close();
  }
}

function listeningUrl(log: string): string | undefined {
  const entries = existsSync(log) ? readFileSync(log, "utf8").split("\n").map(tryParseJson) : [];
  const entry = entries.find((candidate) => valueAt(candidate, ["message"]) === "listening");
  return entry ? String(valueAt(entry, ["url"])) : undefined;
}
