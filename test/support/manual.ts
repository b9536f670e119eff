import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export const readPage = (page: string): string => readFileSync(join(ROOT, page), "utf8");

/** A page's fenced blocks, without the indentation that they have in a list. */
export function blocksOf(page: string): { language: string; code: string }[] {
  return [...readPage(page).matchAll(/^( *)```(\w*)\n(.*?)^\1```$/gms)].map(([, indent, language, code]) => ({
    language,
    code: code.replace(new RegExp(`^${indent}`, "gm"), ""),
  }));
}
