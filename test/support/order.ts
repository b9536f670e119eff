import { expect } from "vitest";
import { requireOrder, timesInAudit } from "../../infra/check/order.ts";
import type { TestCluster } from "../../infra/testing/cluster.ts";
import { type KubeObject, refTo } from "../../shared/kube/objects.ts";

/** Throws unless all are gone, and the audit log shows each stage absent before the next one's first delete. */
export async function expectOrder(k8s: TestCluster, stages: Record<string, KubeObject[]>): Promise<void> {
  const objects = Object.values(stages).flat();
  for (const object of objects) expect(await k8s.get(object)).toBeUndefined();
  const refs = Object.fromEntries(Object.entries(stages).map(([name, members]) => [name, members.map(refTo)]));
  requireOrder(refs, await timesInAudit(await k8s.plane.audit(), k8s.client, objects.map(refTo)));
}
