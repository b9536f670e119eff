import { createHash } from "node:crypto";
import type { ObjectMeta } from "../../../shared/kube/objects.ts";
import type { Selection } from "../../../shared/kube/selector-syntax.ts";
import type { WatchedFunction } from "./parent.ts";

export interface Shard {
  /** From 0. */
  index: number;
  count: number;
}

/** Which parents a watcher looks after. What is absent limits nothing. */
export interface Scope {
  namespaces?: readonly string[];
  selector?: Selection;
  shard?: Shard;
}

/** Replicas of different versions must agree on this, so it can never change. */
export function shardOf(namespace: string | undefined, name: string, count: number): number {
  return (
    createHash("sha256")
      .update(`${namespace ?? ""}/${name}`)
      .digest()
      .readUInt32BE() % count
  );
}

export function covers(scope: Scope, fn: WatchedFunction, { namespace, name, labels }: ObjectMeta): boolean {
  // Every watcher needs a source's replies, to learn what its derived function watches.
  if (fn.derive) return true;
  return coversName(scope, namespace, name) && (scope.selector?.matches(labels) ?? true);
}

/** The part of the scope that an object cannot leave, and that can be told of one that is gone. */
export function coversName({ namespaces, shard }: Scope, namespace: string | undefined, name: string): boolean {
  if (namespace && namespaces && !namespaces.includes(namespace)) return false;
  return !shard || shardOf(namespace, name, shard.count) === shard.index;
}
