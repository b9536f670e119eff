import { derivedFinalizer } from "../../shared/definition/derive.ts";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { valueAt } from "../../shared/json.ts";
import { FIELD_MANAGER } from "../../shared/kube/client.ts";
import { type KubeObject, kindKey, kindOf } from "../../shared/kube/objects.ts";
import { inventoryOf, isUnmoorKey, recordKey } from "../../shared/stored/index.ts";
import { type Grip, isMarkKey, isOfFunction } from "./grips.ts";

/** One function's part in a parent. */
export interface Claim {
  /** Unknown for a finalizer that only the field managers show to be ours. */
  function?: string;
  /** Those on the object now. */
  finalizers: string[];
}

export type KnownFunction = Pick<FunctionDefinition, "name" | "finalizer" | "derive"> & {
  resource: { group: string; kind: string };
};

const RECORD_KEY = /^unmoor\.dev\/(?:inventory|teardown|conditions)\.(.+)$/;
const OWN_FINALIZER = /^unmoor\.dev\/([a-z0-9.-]+)$/;

/**
 * Which functions manage an object, and with which finalizers. `grips` are those that it has on others. An upstream
 * name proves nothing by itself: upstream's own controller may have put it there, on an object that we never touched.
 */
export function claimsOn(object: KubeObject, functions: readonly KnownFunction[], grips: readonly Grip[]): Claim[] {
  const { annotations = {}, finalizers = [] } = object.metadata;
  const forKind = functions.filter(({ resource }) => kindKey(resource) === kindKey(kindOf(object)));
  const recorded = Object.keys(annotations).flatMap((key) => RECORD_KEY.exec(key)?.[1] ?? []);
  const candidates = [
    ...recorded,
    ...grips.flatMap(({ marker }) => (marker.parent.name ? marker.function : [])),
    ...finalizers.flatMap((name) => (!isMarkKey(name) && OWN_FINALIZER.exec(name)?.[1]) || []),
    ...forKind.map(({ name }) => name),
  ];
  // A record's key may hold a shortened name, so the other sources win.
  const names = new Map(candidates.map((name) => [recordKey("inventory", name), name]));

  const claims = [...names.values()].flatMap((name): Claim[] => {
    const inventory = inventoryOf(object, name);
    const traces =
      recorded.some((other) => isSameFunction(other, name)) || grips.some(({ marker }) => isOfFunction(marker, name));
    const declared = forKind.find((fn) => fn.name === name)?.finalizer;
    const ours = finalizers.filter(
      (each) =>
        each === `unmoor.dev/${name}` ||
        each === derivedFinalizer(name) ||
        each === inventory?.finalizer ||
        (each === declared && (wasSetByUs(object, each) || (!inventory && traces))),
    );
    return traces || ours.length > 0 ? [{ function: name, finalizers: ours }] : [];
  });
  const rest = finalizers.filter(
    (each) => wasSetByUs(object, each) && !isMarkKey(each) && !claims.some((claim) => claim.finalizers.includes(each)),
  );
  return rest.length > 0 ? [...claims, { finalizers: rest }] : claims;
}

export function isSameFunction(a: string, b: string): boolean {
  return recordKey("inventory", a) === recordKey("inventory", b);
}

export function isUpstreamName(finalizer: string): boolean {
  return !isUnmoorKey(finalizer);
}

export function wasSetByUs({ metadata }: KubeObject, finalizer: string): boolean {
  const path = ["f:metadata", "f:finalizers", `v:${JSON.stringify(finalizer)}`];
  return (
    metadata.managedFields?.some((entry) => entry.manager === FIELD_MANAGER && valueAt(entry.fieldsV1, path)) ?? false
  );
}
