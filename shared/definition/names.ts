import { digest } from "../json.ts";

/** Cuts `text` to `length`, ending in a hash of the whole so that long names stay distinct. */
export function shorten(text: string, length: number, whole: string = text): string {
  if (text === whole && text.length <= length) return text;
  return `${text.slice(0, length - 9).replace(/[^A-Za-z0-9]+$/, "")}-${digest(whole, 8)}`;
}

/**
 * `PARENT-SUFFIX`, made valid for every kind, a Service included, and for a label value. A name that has to be changed
 * for that gets a hash of the original, so that it is stable and no two parents share it.
 */
export function childName(parent: { metadata: { name: string } }, suffix = "", maxLength = 63): string {
  const { name } = parent.metadata;
  const tail = suffix && `-${suffix}`;
  const valid = name
    .toLowerCase()
    .replace(/[^a-z0-9-]/g, "-")
    .replace(/^(?![a-z])/, "x");
  if (maxLength - tail.length < 10) throw new Error(`the suffix "${suffix}" leaves no room for the parent's name`);
  return `${shorten(valid, maxLength - tail.length, name)}${tail}`;
}
