import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { traitsOf } from "../../shared/definition/traits.ts";
import { deriveFunction } from "../../shared/engine/index.ts";
import type { ClusterReader } from "../../shared/kube/client.ts";
import { ApiError, KindNotServedError } from "../../shared/kube/errors.ts";
import { isDeleting } from "../../shared/kube/objects.ts";

/** Those of the cluster's policies that can be read and are in force. For the others, the recorded stages do. */
export async function appliedPolicies(
  functions: readonly FunctionDefinition[],
  cluster: ClusterReader,
): Promise<FunctionDefinition[]> {
  const derived: FunctionDefinition[] = [];
  for (const deriver of functions.filter((fn) => traitsOf(fn).definesFunctions)) {
    const { group, kind } = deriver.resource;
    const sources = await cluster.list({ group, kind }).catch((error: unknown) => {
      if (!(error instanceof KindNotServedError || error instanceof ApiError)) throw error;
      return [];
    });
    for (const source of sources.filter((each) => !isDeleting(each))) {
      const fn = await deriveFunction(deriver, source).catch(() => undefined);
      if (fn) derived.push(fn);
    }
  }
  return derived;
}
