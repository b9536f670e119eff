export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: LabelRequirement[];
}

export interface LabelRequirement {
  key: string;
  operator: "In" | "NotIn" | "Exists" | "DoesNotExist";
  values?: string[];
}

const NAME = /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/;
const PREFIX = /^(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;
const OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist"];

export function isLabelValue(text: string): boolean {
  return typeof text === "string" && (text === "" || NAME.test(text));
}

export function isLabelKey(text: string): boolean {
  const slash = text.indexOf("/");
  return NAME.test(text.slice(slash + 1)) && (slash < 0 || PREFIX.test(text.slice(0, slash)));
}

/** An unknown field or operator is refused, since ignoring it would match more than was meant. */
function requirements({ matchLabels = {}, matchExpressions = [], ...others }: LabelSelector): LabelRequirement[] {
  const [other] = Object.keys(others);
  if (other) throw new Error(`a selector has no field ${JSON.stringify(other)}; labels go under matchLabels`);
  const odd = matchExpressions.find(({ operator }) => !OPERATORS.includes(operator));
  if (odd) throw new Error(`${JSON.stringify(odd.operator)} is not a selector operator`);
  const equal = Object.entries(matchLabels).map(
    ([key, value]): LabelRequirement => ({ key, operator: "In", values: [value] }),
  );
  return [...equal, ...matchExpressions];
}

/** An empty selector matches everything. */
export function isEmptySelector(selector: LabelSelector): boolean {
  return requirements(selector).length === 0;
}

export function matchesSelector(selector: LabelSelector, labels: Record<string, string> = {}): boolean {
  return requirements(selector).every(({ key, operator, values = [] }) => {
    const present = Object.hasOwn(labels, key);
    if (operator === "Exists" || operator === "DoesNotExist") return present === (operator === "Exists");
    return (present && values.includes(String(labels[key]))) === (operator === "In");
  });
}

/** The query form. The syntax has no escapes, so text that is no label is refused rather than let in as syntax. */
export function formatSelector(selector: LabelSelector): string {
  return requirements(selector)
    .map(({ key, operator, values = [] }) => {
      if (!isLabelKey(key)) throw new Error(`${JSON.stringify(key)} cannot be a label key`);
      for (const value of values) {
        if (!isLabelValue(value)) throw new Error(`${JSON.stringify(value)} cannot be a value of label ${key}`);
      }
      if (operator === "Exists") return key;
      if (operator === "DoesNotExist") return `!${key}`;
      if (values.length === 0) throw new Error(`the selector on ${key} needs at least one value`);
      if (values.length === 1) return `${key}${operator === "In" ? "=" : "!="}${values[0]}`;
      // The server cannot parse an empty value in every position, but it can in the first.
      return `${key} ${operator.toLowerCase()} (${[...new Set(values)].sort().join(",")})`;
    })
    .join(",");
}
