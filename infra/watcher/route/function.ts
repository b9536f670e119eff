import type { FunctionDefinition } from "../../../shared/definition/function.ts";
import { type Traits, traitsOf } from "../../../shared/definition/traits.ts";
import type { KindRef } from "../../../shared/kube/objects.ts";

/** All that the watcher knows of a function. It never runs a function's code. */
export interface WatchedFunction
  extends Pick<FunctionDefinition, "name" | "versions" | "owns" | "manages" | "reads" | "finalizer" | "derive"> {
  resource: Pick<KindRef, "group" | "kind">;
  traits: Traits;
}

export function watchedFunction(definition: Omit<WatchedFunction, "traits">): WatchedFunction {
  return { ...definition, traits: traitsOf(definition) };
}

export function declaredKinds(fn: WatchedFunction): KindRef[] {
  return [...fn.owns, ...fn.manages, ...fn.reads];
}
