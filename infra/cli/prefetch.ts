import { setImmediate as nextTurn } from "node:timers/promises";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { statusSchemaOf } from "../../shared/engine/status-schema.ts";
import type { KubeClient } from "../../shared/kube/client.ts";

/**
 * Starts to ask, all at once, what a first pass would ask in turn, and resolves when the connections are being opened.
 * A failure is left for that pass to meet and report.
 */
export async function prefetch(client: KubeClient, functions: readonly FunctionDefinition[]): Promise<void> {
  const kinds = [
    { group: "", version: "v1", kind: "Namespace" },
    { group: "apiextensions.k8s.io", version: "v1", kind: "CustomResourceDefinition" },
  ];
  void Promise.allSettled([
    ...functions.map(async ({ resource: { group, kind }, versions: [version] }) => {
      const served = await client.resource({ group, version, kind });
      return served && statusSchemaOf(client, served);
    }),
    ...kinds.map((kind) => client.resource(kind)),
  ]);
  // One turn to connect, and one to say hello.
  await nextTurn();
  await nextTurn();
}
