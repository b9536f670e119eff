import { compileCel, type Expression, type KubeObject } from "unmoor";

/** A field of a policy, as it comes out for one target. Its errors start with the field's name. */
export type Computed<T> = (object: KubeObject) => T;

type Part = string | { source: string };

export function hasExpression(text: string): boolean {
  return text.includes("${");
}

/** Splits at `${…}`, minding the braces and strings inside an expression. */
export function split(text: string): Part[] {
  const start = text.indexOf("${");
  if (start < 0) return text ? [text] : [];
  let depth = 0;
  for (const token of text.slice(start).matchAll(/"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[{}]/g)) {
    if (token[0] === "{") depth++;
    if (token[0] !== "}" || --depth > 0) continue;
    const end = start + token.index;
    return [...split(text.slice(0, start)), { source: text.slice(start + 2, end) }, ...split(text.slice(end + 1))];
  }
  throw new Error("an expression has no closing brace");
}

function isSecret(object: KubeObject | undefined): boolean {
  return object?.apiVersion === "v1" && object.kind === "Secret";
}

function failure(field: string, cause: unknown): Error {
  return new Error(`${field}: ${cause instanceof Error ? cause.message : String(cause)}`);
}

export function at<T>(field: string, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    throw failure(field, cause);
  }
}

function compile(field: string, source: string, variables: string[]): Promise<Expression> {
  return compileCel(source, variables).catch((cause: unknown) => {
    throw failure(field, cause);
  });
}

/** A condition may be bare CEL, or wrapped in `${…}` like every other expression. */
export async function compileCondition(
  field: string,
  text: string,
  variables = ["object"],
): Promise<(object: KubeObject, member?: KubeObject) => boolean> {
  const expression = await compile(field, /^\s*\$\{(.*)\}\s*$/s.exec(text)?.[1] ?? text, variables);
  return (object, member) =>
    at(field, () => {
      const value = expression({ object, member }, { confidential: isSecret(object) || isSecret(member) });
      if (typeof value !== "boolean") throw new Error("it must give true or false");
      return value;
    });
}

/** The value of `text` if it is one expression, and otherwise the text with each expression filled in. */
export async function compileValue(field: string, text: string): Promise<Computed<unknown>> {
  const parts = await Promise.all(
    at(field, () => split(text)).map((part) =>
      typeof part === "string" ? () => part : compile(field, part.source, ["object"]),
    ),
  );
  return (target) =>
    at(field, () => {
      // What comes out here is recorded on the object, logged and sent in URLs.
      const object = isSecret(target) ? { ...target, data: undefined, stringData: undefined } : target;
      const values = parts.map((part) => part({ object }));
      return values.length === 1 ? values[0] : values.map(asText).join("");
    });
}

export async function compileText(field: string, text: string, mayBeEmpty = false): Promise<Computed<string>> {
  const value = await compileValue(field, text);
  return (object) => {
    const result = value(object);
    return result === "" && (mayBeEmpty || !text) ? "" : at(field, () => asText(result));
  };
}

/** Nothing is no value: `${a}-db` must not come out as the name `-db`, nor a selector as one that anything passes. */
function asText(value: unknown): string {
  if (value === "" || value === null) throw new Error("an expression gave nothing");
  if (typeof value === "object") throw new Error("an expression gave a list or map where text is needed");
  return String(value);
}
