import { expect } from "vitest";
import { checkOrder, endingInAudit } from "../../infra/demo/order.ts";
import type { TestCluster } from "../../infra/testing/cluster.ts";
import { type KubeObject, kindOf, refTo } from "../../shared/kube/objects.ts";

/** Throws unless all are gone, and the audit log shows each stage absent before the next one's first delete. */
export async function expectOrder(k8s: TestCluster, stages: Record<string, KubeObject[]>): Promise<void> {
  const member = async (object: KubeObject) => {
    expect(await k8s.get(object)).toBeUndefined();
    return { ...refTo(object), plural: (await k8s.client.resource(kindOf(object))).plural };
  };
  const expected = await Promise.all(
    Object.entries(stages).map(async ([name, all]) => ({ name, members: await Promise.all(all.map(member)) })),
  );
  const entries = await k8s.plane.audit();
  checkOrder(expected, (one) => endingInAudit(entries, one));
}
