import { escapeUnprintable } from "../yaml.ts";

const STRINGS = /("[^"\\]*(?:\\.[^"\\]*)*")(:?)/g;
/**
 * YAML refuses a surrogate without its partner, for which a POST stores U+FFFD. JSON escapes no other surrogates. The
 * first branch steps over an escaped backslash.
 */
const LONE_SURROGATE = /(\\\\)|\\ud[89a-f]../g;
/** YAML looks no further than 1,024 characters for the colon after a key. */
const MAX_IMPLICIT_KEY = 1000;

/** The server reads an apply's body as YAML. This is JSON, changed only where YAML would not read the same text. */
export function toApplyBody(manifest: unknown): string {
  return escapeUnprintable(JSON.stringify(manifest))
    .replace(LONE_SURROGATE, (_, backslash?: string) => backslash ?? "\ufffd")
    .replace(STRINGS, (whole, text: string, colon: string) =>
      colon && text.length > MAX_IMPLICIT_KEY ? `? ${whole}` : whole,
    );
}
