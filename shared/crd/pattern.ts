const TOKENS = /\\u\{?\w{1,6}\}|\\u\w{4}|\\[pP]\{[^}]*\}|\\.|\(\?<?[=!]|\(\?<\w+>|\{\d+(?:,\d*)?\}|\[\^?\]?|./gs;
const SHARED_ESCAPE = /^\\([^A-Za-z0-9]|[dDsSwWfnrtvx]|[pP]\{[LMNPSZ][a-z]?\})$/;
/** Go's limit on a counted repeat, with nested ones multiplied. */
const MAX_REPEAT = 1000;

/** A JavaScript pattern as Go spells it, or undefined where the API server could not compile it. */
export function toGoPattern(source: string, flags = ""): string | undefined {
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
