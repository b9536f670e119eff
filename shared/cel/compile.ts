import { Environment, type EnvironmentOptions, EvaluationError, Optional } from "@marcbachmann/cel-js";
import { RE2JS } from "re2js";
import { isRecord } from "../json.ts";
import { messageOf, truncate } from "../text.ts";
import type { Expression } from "./index.ts";
import { COST_LIMIT, Meter, withMeters } from "./meter.ts";

const MAX_SOURCE = 2048;
const MAX_PATTERN = 256;
const MAX_REMEMBERED = 1000;
const OPTIONS: EnvironmentOptions = { enableOptionalTypes: true, homogeneousAggregateLiterals: false };

/** Evaluation is synchronous, so one meter at a time serves every expression. */
let meter = new Meter();

const plain = new Environment({ ...OPTIONS, limits: { maxAstNodes: 500, maxDepth: 40 } });
const metered = new Environment({ ...OPTIONS, limits: { maxDepth: 1000 } })
  .registerFunction("metered(A): A", (value: unknown) => {
    meter.weigh(value);
    return value;
  })
  .registerFunction("meteredSlow(string): string", (text: string) => {
    meter.spend(500 + text.length ** 3 / 100);
    return text;
  })
  .registerFunction("metered_matches(string, string): bool", matches)
  .registerFunction("metered_join(list, string): string", join)
  .registerFunction("metered_join(list): string", (items: unknown[]) => join(items, ""));

const compiled = new Map<string, Expression>();

export function compile(source: string, variables: readonly string[]): Expression {
  const key = JSON.stringify([source, variables]);
  const expression = compiled.get(key) ?? build(source, variables);
  if (compiled.size >= MAX_REMEMBERED) compiled.clear();
  compiled.set(key, expression);
  return expression;
}

function build(source: string, names: readonly string[]): Expression {
  if (source.length > MAX_SOURCE) throw new Error(`an expression may have at most ${MAX_SOURCE} characters`);
  const scope = (base: Environment): Environment =>
    names.reduce((environment, name) => environment.registerVariable(name, "dyn"), base.clone());
  const written = scope(plain);
  const { error } = written.check(source);
  if (error) throw new Error(summaryOf(error));
  const run = scope(metered).parse(withMeters(written.parse(source).ast));

  return (variables, { confidential } = {}) => {
    meter = new Meter();
    try {
      const result: unknown = run(toCel(variables) as Record<string, unknown>);
      // This throws again if `||` or `exists` has swallowed the meter's error.
      meter.weigh(result);
      return fromCel(result);
    } catch (cause) {
      if (meter.exhausted) throw new Error(`it exceeds the cost limit of ${COST_LIMIT}`);
      const code = cause instanceof EvaluationError ? cause.code.replaceAll("_", " ") : "evaluation error";
      throw new Error(confidential ? `${code} (the details could reveal a Secret)` : summaryOf(cause));
    }
  };
}

function summaryOf(error: unknown): string {
  return truncate(messageOf(error).split("\n")[0] ?? "", 200);
}

/** Matches with RE2, as CEL specifies. JavaScript's own engine can take exponential time. */
function matches(text: string, pattern: string): boolean {
  if (pattern.length > MAX_PATTERN) throw new Error(`a pattern may have at most ${MAX_PATTERN} characters`);
  const program = RE2JS.compile(pattern);
  meter.spend(program.programSize() * (5 + text.length / 10));
  return program.matcher(text).find();
}

function join(items: unknown[], separator: string): string {
  if (items.some((item) => typeof item !== "string")) throw new Error("join() takes a list of strings");
  meter.spend((items.length * separator.length) / 10);
  return items.join(separator);
}

const converted = new WeakMap<object, unknown>();

/** Whole numbers are ints, as in Kubernetes. Variables must not change between evaluations. */
function toCel(value: unknown): unknown {
  if (typeof value === "number") return Number.isSafeInteger(value) ? BigInt(value) : value;
  if (Array.isArray(value)) return value.map(toCel);
  if (!isRecord(value)) return value;
  if (!converted.has(value)) {
    const fields = Object.entries(value).filter(([, field]) => field !== undefined);
    converted.set(value, new Map(fields.map(([name, field]) => [name, toCel(field)])));
  }
  return converted.get(value);
}

function fromCel(value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (value instanceof Optional) return value.hasValue() ? fromCel(value.value()) : null;
  if (Array.isArray(value)) return value.map(fromCel);
  if (typeof value !== "object" || value === null) return value;
  const isMap = value instanceof Map;
  if (!isMap && ![Object.prototype, null].includes(Object.getPrototypeOf(value))) {
    const advice = "use string() on bytes or a uint, and a comparison or a getter on a timestamp or a duration";
    throw new Error(`its result has no JSON form; ${advice}`);
  }
  return Object.fromEntries((isMap ? [...value] : Object.entries(value)).map(([key, item]) => [key, fromCel(item)]));
}
