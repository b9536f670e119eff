import { createHash } from "node:crypto";

/** Whether an object can have this name. Anything else is not worth a request, and may not fit in one. */
export function isName(text: string): boolean {
  return text.length <= 253 && /^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$/.test(text);
}

/** The same for equal values, in whatever order their keys come. */
export function hashOf(value: unknown): string {
  const json = JSON.stringify(value, (_key, item: unknown) =>
    item && typeof item === "object" && !Array.isArray(item)
      ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)))
      : item,
  );
  return createHash("sha256").update(json).digest("hex").slice(0, 20);
}

/** `STEM-HASH`, within 63 characters. */
export function hashedName(stem: string, identity: unknown): string {
  const hash = hashOf(identity);
  return `${stem.slice(0, 62 - hash.length).replace(/[.-]+$/, "")}-${hash}`;
}
