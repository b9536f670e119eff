import { setImmediate as nextTurn } from "node:timers/promises";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import type { KubeClient } from "../../shared/kube/client.ts";

const KINDS_OF_EVERY_PASS = [
  { group: "", version: "v1", kind: "Namespace" },
  { group: "apiextensions.k8s.io", version: "v1", kind: "CustomResourceDefinition" },
];

/**
 * Starts to discover, all at once, what a first pass would discover in turn. It reads no object, since a process that
 * serves only a webhook has no rights. A failure is left for that pass to meet and report.
 */
export async function prefetch(client: KubeClient, functions: readonly FunctionDefinition[]): Promise<void> {
  const own = functions.map(({ resource: { group, kind }, versions: [version] }) => ({ group, version, kind }));
  void Promise.allSettled([...own, ...KINDS_OF_EVERY_PASS].map((kind) => client.resource(kind)));
  // One turn to connect, and one to say hello.
  await nextTurn();
  await nextTurn();
}
