import { derivedName } from "../../shared/definition/derive.ts";
import { statusOfSource } from "../../shared/engine/index.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { type KindRef, kindKey, kindOf, type ObjectRef, refTo, withoutVersion } from "../../shared/kube/objects.ts";
import { marksOn } from "../../shared/stored/index.ts";
import { claimsOn, type KnownFunction } from "./claims.ts";
import type { Survey } from "./survey.ts";

/** No other function's name has a dot. */
export function isDerived(name: string): boolean {
  return name.includes(".");
}

/** The name of the function that an object defines, if it is of a kind that does. */
export function definedBy(ref: ObjectRef, functions: readonly KnownFunction[]): string | undefined {
  const deriver = functions.find(({ derive, resource }) => derive && kindKey(resource) === kindKey(kindOf(ref)));
  return deriver && derivedName(deriver, ref.name);
}

/** Adds the functions that these derive. Each is known by its source or, as that may be gone, by what it has left. */
export function withDerived(survey: Survey, names: readonly string[], functions: readonly KnownFunction[]): string[] {
  const prefixes = names.filter((name) => !isDerived(name)).map((name) => derivedName({ name }, ""));
  const seen = [...survey.objects.values()].flatMap((object) => [
    definedBy(refTo(object), functions),
    ...[...marksOn(object.metadata), ...claimsOn(object, [], [])].map((each) => each.function),
  ]);
  const derived = seen.flatMap((name) => (name && prefixes.some((prefix) => name.startsWith(prefix)) ? name : []));
  return [...new Set([...names, ...derived])];
}

/** The kinds on which the functions that these derive may have left something, as their sources last recorded. */
export async function derivedKinds(
  client: KubeClient,
  survey: Survey,
  functions: readonly KnownFunction[],
): Promise<KindRef[]> {
  const kinds = functions.flatMap(({ derive, resource }) => (derive ? withoutVersion(resource) : []));
  const sources = await Promise.all(kinds.flatMap((kind) => (survey.within(kind).length > 0 ? client.list(kind) : [])));
  return sources
    .flat()
    .map(statusOfSource)
    .flatMap(({ targetKinds = [], memberKinds = [] }) => [...targetKinds, ...memberKinds]);
}
