import { statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, resolve, sep } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { builtInFunctions } from "../../functions/index.ts";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { messageOf } from "../../shared/text.ts";
import { loadFunctions } from "../loader/index.ts";

const POLL_MS = 200;
/** jiti keeps the files that a module imports in Node's own cache of modules. */
const { cache } = createRequire(import.meta.url);

/** Loads functions afresh, and tells when their files change. It polls, which also sees renames and mounted folders. */
export class Reloader {
  readonly #sources: readonly string[];
  readonly #settings?: readonly string[];
  #stamps = new Map<string, string>();

  constructor(sources: readonly string[], settings?: readonly string[]) {
    this.#sources = sources;
    this.#settings = settings;
  }

  async load(): Promise<FunctionDefinition[]> {
    const modules = this.#sources.filter((source) => !builtInFunctions.has(source)).map((source) => resolve(source));
    // The stamps are taken first, so that a save during the load counts as a change.
    const before = stampsOf([...modules, ...this.#stamps.keys()]);
    for (const file of importedFiles()) delete cache[file];
    let files: string[] = [];
    try {
      const functions = await loadFunctions(this.#sources, this.#settings);
      files = [...modules, ...importedFiles()];
      return functions;
    } catch (error) {
      // The next save may be to a file that never loaded, or may make a file that is missing.
      const known = [...modules, ...importedFiles(), ...pathsIn(error)];
      files = [...before.keys(), ...known, ...known.map((file) => dirname(file))];
      throw error;
    } finally {
      this.#stamps = new Map(files.map((file) => [file, before.get(file) ?? stampOf(file)]));
    }
  }

  /** Returns the files that changed since the last load, once they stop changing, or none if `signal` aborts first. */
  async changed(signal: AbortSignal): Promise<string[]> {
    for (let last = this.#stamps; !signal.aborted; await delay(POLL_MS)) {
      const now = stampsOf([...this.#stamps.keys()]);
      const files = differences(now, this.#stamps);
      if (files.length > 0 && differences(now, last).length === 0) return files;
      last = now;
    }
    return [];
  }
}

function importedFiles(): string[] {
  return Object.keys(cache).filter((file) => !file.includes(`${sep}node_modules${sep}`));
}

/** A syntax error names its file in its message, and a thrown error does so in its stack. */
function pathsIn(error: unknown): string[] {
  const stack = error instanceof Error && error.cause instanceof Error ? error.cause.stack : "";
  return [...(`${messageOf(error)}\n${stack}`.match(/(?<=^|[\s(])\/[^\n:()]+\.[cm]?[jt]s(?=:\d)/g) ?? [])];
}

/** A text that changes whenever the file does. */
function stampOf(file: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(file);
    return `${ino} ${size} ${ctimeMs}`;
  } catch {
    return "absent";
  }
}

function stampsOf(files: string[]): Map<string, string> {
  return new Map(files.map((file) => [file, stampOf(file)]));
}

function differences(a: Map<string, string>, b: Map<string, string>): string[] {
  return [...a.keys()].filter((file) => a.get(file) !== b.get(file));
}
