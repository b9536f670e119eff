import type { FunctionDefinition } from "../../definition/function.ts";
import { isAmong } from "../../definition/kinds.ts";
import { type KindRef, kindKey } from "../../kube/objects.ts";

/** The lists that allow each use. The first is the one that an error suggests. */
const LISTS = {
  create: ["owns"],
  change: ["manages", "owns"],
  read: ["reads", "manages", "owns"],
} as const;

/** Rights and watches follow from the kinds that a function declares, so it may touch no other. */
export function requireDeclared(fn: FunctionDefinition, kind: KindRef, use: keyof typeof LISTS): void {
  const itself = use === "read" && kind.group === fn.resource.group && kind.kind === fn.resource.kind;
  if (!itself && !LISTS[use].some((list) => isAmong(fn[list], kind))) {
    throw new Error(`${kindKey(kind)} is not among the kinds that function ${fn.name} declares in "${LISTS[use][0]}"`);
  }
}
