import { isLabelKey, isLabelValue, type LabelRequirement, matchesSelector } from "../../../shared/kube/selector.ts";

type Labels = Record<string, string>;

/** A selector as kubectl takes it. That syntax also has `<` and `>`, which a LabelSelector cannot hold. */
export interface ParsedSelector {
  /** The same for two selectors that differ only in spaces and order. */
  text: string;
  matches(labels?: Labels): boolean;
}

const KEY = String.raw`([^\s=!<>(),]+)`;
const PRESENCE = new RegExp(String.raw`^(!?)\s*${KEY}$`);
const COMPARISON = new RegExp(String.raw`^${KEY}\s*(==|=|!=|<|>)\s*(.*)$`, "s");
const SET = new RegExp(String.raw`^${KEY}\s+(in|notin)\s*\(([^()]*)\)$`);

export function parseSelector(text: string): ParsedSelector {
  const terms = text.split(/,(?![^()]*\))/).map((term) => parseTerm(term.trim()));
  return {
    text: [...new Set(terms.map((term) => term.text))].sort().join(","),
    matches: (labels) => terms.every((term) => term.matches(labels)),
  };
}

function parseTerm(term: string): ParsedSelector {
  const [, not, bare] = PRESENCE.exec(term) ?? [];
  if (bare) return requirement({ key: bare, operator: not ? "DoesNotExist" : "Exists" });
  const [, key, operator, value = ""] = SET.exec(term) ?? COMPARISON.exec(term) ?? [];
  if (!key) {
    const forms = "key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)";
    throw new Error(`${JSON.stringify(term)} is not a selector's term; write ${forms}`);
  }
  if (operator === "<" || operator === ">") return inequality(key, operator, value);
  const values = [...new Set(value.split(",").map((item) => item.trim()))].sort();
  return requirement({ key, operator: operator === "!=" || operator === "notin" ? "NotIn" : "In", values });
}

function requirement(term: LabelRequirement): ParsedSelector {
  const { key, operator, values = [] } = term;
  if (!isLabelKey(key)) throw new Error(`${JSON.stringify(key)} cannot be a label key`);
  const odd = values.find((value) => !isLabelValue(value));
  if (odd !== undefined) throw new Error(`${JSON.stringify(odd)} cannot be a value of label ${key}`);
  const selector = { matchExpressions: [term] };
  return { text: `${key} ${operator} (${values})`, matches: (labels) => matchesSelector(selector, labels) };
}

function inequality(key: string, operator: "<" | ">", bound: string): ParsedSelector {
  const present = requirement({ key, operator: "Exists" });
  if (!/^\d+$/.test(bound)) throw new Error(`${operator} compares label ${key} with a whole number only`);
  return {
    text: `${key}${operator}${bound}`,
    matches(labels) {
      const value = present.matches(labels) ? String(labels?.[key]) : "";
      if (!/^\d+$/.test(value)) return false;
      return operator === "<" ? BigInt(value) < BigInt(bound) : BigInt(value) > BigInt(bound);
    },
  };
}
