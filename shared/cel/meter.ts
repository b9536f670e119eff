import { type ASTNode, Optional, serialize } from "@marcbachmann/cel-js";

/** A value costs 1 and text 1 more for every 10 characters, each time that an operation takes it. */
export const COST_LIMIT = 200_000;

/** What one evaluation has left to spend. */
export class Meter {
  #left = COST_LIMIT;

  get exhausted(): boolean {
    return this.#left < 0;
  }

  spend(cost: number): void {
    this.#left -= cost;
    if (this.exhausted) throw new Error("cost limit");
  }

  weigh(value: unknown): void {
    const isText = typeof value === "string" || value instanceof Uint8Array;
    this.spend(isText ? 1 + value.length / 10 : 1);
    if (isText || typeof value !== "object" || value === null) return;
    if (value instanceof Optional) {
      if (value.hasValue()) this.weigh(value.value());
    } else {
      const parts = Array.isArray(value) || value instanceof Map ? value : Object.entries(value);
      for (const part of parts) this.weigh(part);
    }
  }
}

/** The macros whose first argument names a variable. */
const BINDING = new Set(["all", "exists", "exists_one", "map", "filter", "bind"]);
const NAMESPACES = new Set(["cel", "optional"]);
/** These functions can do far more work than their arguments are large, so compile.ts has metered versions. */
const REPLACED = new Set(["matches", "join"]);

/**
 * The same expression with every operand passed through `metered`. The library limits an expression's size but not
 * its work, and no operation can do much more work than its operands are large.
 */
export function withMeters(node: ASTNode): string {
  const paid = (operand: ASTNode): string => `metered(${withMeters(operand)})`;
  switch (node.op) {
    case "value":
    case "id":
      return node.op === "value" && typeof node.args === "number" ? node.args.toExponential() : serialize(node);
    case ".":
    case ".?":
      return `(${withMeters(node.args[0])})${node.op}${node.args[1]}`;
    case "[]":
    case "[?]":
      return `(${withMeters(node.args[0])})${node.op.slice(0, -1)}${paid(node.args[1])}]`;
    case "!_":
    case "-_":
      return `${node.op[0]}${paid(node.args)}`;
    case "?:":
      return `${paid(node.args[0])} ? ${paid(node.args[1])} : ${paid(node.args[2])}`;
    case "list":
      return `[${node.args.map(paid).join(", ")}]`;
    case "map":
      return `{${node.args.map(([key, value]) => `${paid(key)}: ${paid(value)}`).join(", ")}}`;
    case "call": {
      const [name, args] = node.args;
      if (name === "has") return serialize(node);
      return `${name}(${args.map((arg) => (name === "duration" ? `meteredSlow(${paid(arg)})` : paid(arg))).join(", ")})`;
    }
    case "rcall": {
      const [name, receiver, args] = node.args;
      const list = args.map((arg, index) => {
        if (index === 0 && BINDING.has(name)) return serialize(arg);
        // The argument of getHours and its like is a time zone.
        return name.startsWith("get") ? `meteredSlow(${paid(arg)})` : paid(arg);
      });
      if (REPLACED.has(name)) return `metered_${name}(${[paid(receiver), ...list].join(", ")})`;
      const isNamespace = receiver.op === "id" && NAMESPACES.has(receiver.args) && /^(bind|of|none)$/.test(name);
      return `${isNamespace ? serialize(receiver) : paid(receiver)}.${name}(${list.join(", ")})`;
    }
    default:
      return `${paid(node.args[0])} ${node.op} ${paid(node.args[1])}`;
  }
}
