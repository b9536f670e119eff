import { LineCounter, parseAllDocuments, type ScalarTag } from "yaml";
import { messageOf } from "../text.ts";
import { AliasBudget } from "../yaml.ts";

/** One value of a file, and the line on which it starts. */
export interface Located {
  value: unknown;
  line: number;
}

function scalar(name: string, test: RegExp | undefined, resolve: ScalarTag["resolve"]): ScalarTag {
  return { tag: `tag:yaml.org,2002:${name}`, default: Boolean(test), test, resolve };
}

function integer(radix: number): ScalarTag["resolve"] {
  return (text) => (text.startsWith("-") ? -1 : 1) * Number.parseInt(text.replace(/^[-+]?(0[xob])?|_/gi, ""), radix);
}

/** kubectl's dialect is neither YAML 1.1 nor 1.2: `yes` is true and 0644 is octal, but dates and 1:30 are strings. */
const SCALARS = [
  scalar("null", /^(~|null|Null|NULL)?$/, () => null),
  scalar("bool", /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/, () => true),
  scalar("bool", /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/, () => false),
  scalar("int", /^[-+]?0[xX]_*[\da-fA-F][\da-fA-F_]*$/, (text) => {
    return (text.startsWith("-") ? -1 : 1) * Number(text.replace(/^[-+]|_/g, ""));
  }),
  scalar("int", /^[-+]?0[bB]_*[01][01_]*$/, integer(2)),
  scalar("int", /^[-+]?0[oO]?_*[0-7][0-7_]*$/, integer(8)),
  scalar("int", /^[-+]?\d[\d_]*$/, integer(10)),
  scalar("float", /^[-+]?(\.\d[\d_]*|\d[\d_]*(\.[\d_]*)?)([eE][-+]?\d+)?$/, (text) => {
    // A commit hash such as 12e45678 is out of range, and stays text.
    const number = Number(text.replaceAll("_", ""));
    return Number.isFinite(number) ? number : text;
  }),
  scalar("float", /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/, (text, fail) => fail(`${text} has no form in JSON`)),
  scalar("binary", undefined, (text) => Buffer.from(text, "base64").toString()),
  scalar("timestamp", undefined, (text) => text),
];

const HINTS: Record<string, string> = {
  DUPLICATE_KEY: ' (is a "---" missing between two documents?)',
  MULTILINE_IMPLICIT_KEY: ' (expected "key: value"; look for a Markdown fence, a // comment or a no-break space)',
};

/** The documents of a YAML stream as plain JSON, empty ones included. */
export function parseYaml(text: string, source: string): Located[] {
  const lineCounter = new LineCounter();
  // Pretty errors quote the offending line, which may be part of a Secret.
  const options = { schema: "failsafe", customTags: SCALARS, merge: true, prettyErrors: false, lineCounter };
  const documents = parseAllDocuments(text, { ...options, logLevel: "error" });
  const parts = "empty" in documents ? [documents] : documents;
  for (const { errors, warnings } of parts) {
    const fault = errors[0] ?? warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
    if (!fault) continue;
    const { line, col } = lineCounter.linePos(fault.pos[0]);
    const hint = HINTS[fault.code] ?? "";
    throw new Error(`${source}:${line}:${col}: ${fault.message}${hint}`);
  }
  const budget = new AliasBudget();
  return documents.map((document) => {
    const { line } = lineCounter.linePos(document.contents?.range[0] ?? document.range[0]);
    try {
      // The copy through JSON keeps aliases from sharing an object.
      return { value: JSON.parse(JSON.stringify(budget.toJS(document) ?? null)), line };
    } catch (cause) {
      throw new Error(`${source}:${line}: ${messageOf(cause).split("\n")[0]}`, { cause });
    }
  });
}
