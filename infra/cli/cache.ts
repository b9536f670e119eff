import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

const SEAL_BYTES = 32;

/**
 * A file of compiled code. It starts with a hash of its content and of all that this was made from, so a stale or
 * damaged one reads as absent. Nothing here throws: a cache that does not work only costs time.
 */
export class CacheEntry {
  readonly #kind: string;
  readonly #name: string;
  readonly #inputs: Buffer;

  /** An entry replaces the earlier one of the same `name`. */
  constructor(kind: "compiled" | "bytecode", name: string, ...inputs: (string | Buffer)[]) {
    this.#kind = kind;
    this.#name = hash(name).toString("hex", 0, 16);
    this.#inputs = hash(name, ...inputs);
  }

  read(): Buffer | undefined {
    let file: number | undefined;
    try {
      if (!isPrivate(fs.statSync(this.#folder))) return undefined;
      file = fs.openSync(join(this.#folder, this.#name), "r");
      // Asked of the open file, since whoever can write above the folder could have swapped it by now.
      if (!isPrivate(fs.fstatSync(file))) return undefined;
      const sealed = fs.readFileSync(file);
      const content = sealed.subarray(SEAL_BYTES);
      return hash(this.#inputs, content).equals(sealed.subarray(0, SEAL_BYTES)) ? content : undefined;
    } catch {
      return undefined;
    } finally {
      if (file !== undefined) fs.closeSync(file);
    }
  }

  /** Calls `make` only if its result can be kept. */
  write(make: () => Buffer): void {
    try {
      fs.mkdirSync(this.#folder, { recursive: true, mode: 0o755 });
      if (!isPrivate(fs.statSync(this.#folder))) return;
      const draft = join(this.#folder, randomUUID());
      fs.writeFileSync(draft, "", { mode: 0o644, flag: "wx" });
      try {
        const content = make();
        fs.writeFileSync(draft, Buffer.concat([hash(this.#inputs, content), content]));
        fs.renameSync(draft, join(this.#folder, this.#name));
      } finally {
        fs.rmSync(draft, { force: true });
      }
    } catch {
      // A container's file system is read-only, and its user may have no home.
    }
  }

  get #folder(): string {
    return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "unmoor", this.#kind);
  }
}

/** Only this user and root can write it. Windows has no such bits, and keeps a profile private by itself. */
function isPrivate({ uid, mode }: fs.Stats): boolean {
  return !process.geteuid || ((uid === 0 || uid === process.geteuid()) && (mode & 0o022) === 0);
}

function hash(...parts: (string | Buffer)[]): Buffer {
  const sum = createHash("sha256");
  for (const part of parts) sum.update(`${Buffer.byteLength(part)}:`).update(part);
  return sum.digest();
}
