import type { ZodError } from "zod";

export function messageOf(error: unknown): string {
  try {
    if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join("; ");
    return String(error instanceof Error ? error.message : error);
  } catch {
    // A function may throw anything, such as an object without a prototype.
    return "an error that cannot be shown as text";
  }
}

export function truncate(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}

/** Escapes control and bidirectional characters, so that text from a cluster cannot drive a terminal. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** `a, b and 3 more`. */
export function summarize(items: readonly string[], most = 5): string {
  const shown = items.slice(0, most).join(", ");
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}

/** `spec.ports[0].name`. */
export function fieldPath(path: readonly PropertyKey[]): string {
  return path
    .map((key, index) => (typeof key === "number" ? `[${key}]` : `${index ? "." : ""}${String(key)}`))
    .join("");
}

/** One line that names each field at fault. */
export function describeIssues(error: ZodError, root: readonly string[] = []): string {
  return error.issues
    .map(({ path, message }) => [fieldPath([...root, ...path]), message].filter(Boolean).join(": "))
    .join("; ");
}
