import { readFileSync } from "node:fs";
import { messageOf } from "../shared/text.ts";

/** Reads a bearer token from a file, or from standard input for 0. Errors never quote what was read. */
export function readToken(file: string | 0): string {
  const name = file === 0 ? "standard input" : file;
  let token: string;
  try {
    token = readFileSync(file, "utf8").trim();
  } catch (cause) {
    throw new Error(`cannot read the token in ${name}: ${messageOf(cause)}`, { cause });
  }
  if (!/^[!-~]+$/.test(token)) throw new Error(`${name} must hold one token and nothing else`);
  return token;
}
