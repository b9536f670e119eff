import { isDeepStrictEqual } from "node:util";

/** The result of a JSON patch (RFC 6902) without `move` and `copy`, or undefined if an operation fails. */
export function jsonPatched(document, operations) {
  const result = structuredClone(document);
  return operations.every((operation) => perform(result, operation)) ? result : undefined;
}

function perform(document, { op, path, value }) {
  const [, ...keys] = path.split("/").map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  const last = keys.pop();
  const parent = keys.reduce((place, key) => place?.[key], document);
  if (!parent) return false;
  // Kubernetes lets a test for null pass where the field is missing.
  if (op === "test") return isDeepStrictEqual(parent[last] ?? null, value);
  if (op !== "add" && !(last in parent)) return false;
  if (Array.isArray(parent)) {
    parent.splice(
      last === "-" ? parent.length : Number(last),
      op === "add" ? 0 : 1,
      ...(op === "remove" ? [] : [value]),
    );
  } else if (op === "remove") delete parent[last];
  else parent[last] = value;
  return true;
}
