import { type Accounts, createAccounts } from "../../infra/local/accounts.ts";
import type { TestCluster } from "../../infra/testing/cluster.ts";
import { type Runtime, rightsOf } from "../../shared/engine/index.ts";
import type { FunctionDefinition } from "../../shared/index.ts";
import { digest } from "../../shared/json.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { silentLogger } from "../../shared/log.ts";

const made = new Map<string, Promise<Accounts>>();

/** The accounts that `unmoor manifests` prints. Tests whose functions have the same names and rights share them. */
export function printedAccounts({ plane }: TestCluster, ...functions: FunctionDefinition[]): Promise<Accounts> {
  const suffix = digest([plane.kubeconfig, functions.map((fn) => [fn.name, rightsOf(fn, {})])], 8);
  if (!made.has(suffix)) made.set(suffix, createAccounts(plane, functions, suffix));
  return made.get(suffix);
}

/** For a pass as the function's printed account, or through another client. */
export async function printedRuntime(k8s: TestCluster, fn: FunctionDefinition, through?: KubeClient): Promise<Runtime> {
  const client = through ?? (await printedAccounts(k8s, fn)).of(fn.name).client;
  return { reader: client, writer: client, log: silentLogger };
}

/** A kubeconfig for `unmoor run`, which is the watcher and the functions at once, and so gets all their printed roles. */
export async function kubeconfigToRun(k8s: TestCluster, ...functions: FunctionDefinition[]): Promise<string> {
  const { watcher } = await printedAccounts(k8s, ...functions);
  const { namespace } = watcher.identity;
  const bindings = await k8s.client.list({ group: "rbac.authorization.k8s.io", kind: "ClusterRoleBinding" });
  for (const binding of bindings.filter(({ subjects }) => subjects?.[0].namespace === namespace)) {
    await k8s.patch(binding, { subjects: [binding.subjects[0], { kind: "ServiceAccount", ...watcher.identity }] });
  }
  return watcher.kubeconfig;
}
