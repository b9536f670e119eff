import { digest } from "../../../shared/json.ts";
import type { Scope } from "../route/scope.ts";

const MAX_LISTED = 150;

/** Replicas that do the same work get the same name, whatever the order of their arguments, and others do not. */
export function defaultLeaseName(functions: readonly string[], { namespaces, selector, shard }: Scope): string {
  const names = [...functions].sort().join(".");
  const listed = names.slice(0, MAX_LISTED).replace(/[.-]+$/, "");
  const limits = [[...new Set(namespaces)].sort(), selector?.text];
  const rest = namespaces || selector || listed !== names ? `.${digest([names, limits], 8)}` : "";
  return `unmoor.${listed}${rest}${shard ? `.shard-${shard.index}-of-${shard.count}` : ""}`;
}
