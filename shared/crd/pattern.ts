const TOKENS = /\\u\{?\w{1,6}\}|\\u\w{4}|\\[pP]\{[^}]*\}|\\.|\(\?<?[=!]|\(\?<\w+>|\{\d+(?:,\d*)?\}|\[\^?\]?|./gs;
/** A class, an escape or a character, with its star if it has one. */
const ATOMS = /(?:\[(?:\\.|[^\]\\])*\]|\\u\w{4}|\\.|.)\*?/gs;
const SHARED_ESCAPE = /^\\([^A-Za-z0-9]|[dDsSwWfnrtvx]|[pP]\{[LMNPSZ][a-z]?\})$/;
/** What JavaScript's `\s` matches and Go's does not. */
const WIDE_SPACES = String.raw`\v\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`;
/** Go's limit on a counted repeat, with nested ones multiplied. */
const MAX_REPEAT = 1000;

/** A pattern for Go that matches all that the JavaScript pattern does, or undefined if there is none. */
export function toGoPattern(source: string, flags = ""): string | undefined {
  // Go has no set operations, which the v flag allows.
  const pattern = flags.includes("v") ? undefined : respell(source, flags);
  const disputed = disputedCharacters(source, flags);
  return pattern && disputed ? `${pattern}|[${disputed}]` : pattern;
}

/** The characters that Go would match differently with this pattern. Text that has one is left for zod to judge. */
function disputedCharacters(source: string, flags: string): string {
  const atoms = source.match(ATOMS) ?? [];
  // Without the u flag, JavaScript takes an emoji for two characters. That makes no difference before a star.
  const countsHalves = atoms.some(
    (atom) => /^\.|^\[\^|\\[DSW]|[\ud800-\uffff]|\\u[efEF]/.test(atom) && !atom.endsWith("*"),
  );
  return [
    atoms.some((atom) => /^(?!\[\^).*\\s|^\[\^.*\\S/s.test(atom)) && WIDE_SPACES,
    flags.includes("m") && String.raw`\r\x{2028}\x{2029}`,
    countsHalves && !flags.includes("u") && String.raw`\x{10000}-\x{10ffff}`,
  ]
    .filter(Boolean)
    .join("");
}

/** The pattern as Go spells it, or undefined where the API server could not compile it. */
function respell(source: string, flags: string): string | undefined {
  const groupRepeats = [1];
  let lastRepeats = 1;
  let inClass = false;
  let result = "";
  for (let [token] of source.matchAll(TOKENS)) {
    if (/^\\u./.test(token)) {
      if (/^\\ud[89a-f]\w\w$/i.test(token)) return undefined;
      token = `\\x{${token.slice(2).replace(/[{}]/g, "")}}`;
    } else if (token.startsWith("\\")) {
      if (!SHARED_ESCAPE.test(token) && (inClass || !/^\\[bB]$/.test(token))) return undefined;
    } else if (inClass) {
      inClass = !token.endsWith("]");
      // Go would read `[:alpha:]` as a named class.
      token = token.replace("[", "\\[");
    } else if (/^\[\^?\]$|^\(\?<?[=!]$/.test(token)) {
      return undefined;
    } else if (token.startsWith("[")) {
      inClass = true;
    } else if (token.startsWith("(")) {
      groupRepeats.push(1);
      token = "(";
    } else if (token === ")" || /^\{\d/.test(token)) {
      const count = Math.max(1, ...(token.match(/\d+/g) ?? []).map(Number));
      lastRepeats = token === ")" ? (groupRepeats.pop() ?? 1) : lastRepeats * count;
      if (lastRepeats > MAX_REPEAT) return undefined;
      groupRepeats.push(Math.max(groupRepeats.pop() ?? 1, lastRepeats));
      result += token;
      continue;
    }
    lastRepeats = 1;
    result += token;
  }
  const modes = flags.replace(/[^ims]/g, "");
  return modes ? `(?${modes})${result}` : result;
}
