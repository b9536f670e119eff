import type { WriteRecord } from "../../shared/events/protocol.ts";
import { printable } from "../../shared/text.ts";

export function printLines(lines: readonly string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(""));
}

/** The escapes that `printable` adds are JSON's own, so the output stays valid. */
export function printJson(value: unknown): void {
  printLines(JSON.stringify(value, null, 2).split("\n"));
}

export function printWarning(message: string): void {
  process.stderr.write(`warning: ${printable(message)}\n`);
}

/** For example, `update Deployment shop/web: spec.replicas (why)`. */
export function describeWrite({ verb, target, fields, why }: WriteRecord): string {
  return `${verb} ${target}${fields?.length ? `: ${fields.join(", ")}` : ""}${why ? ` (${why})` : ""}`;
}
