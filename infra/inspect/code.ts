import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { type DescribedTeardown, describeTeardown } from "../../shared/engine/index.ts";
import type { ClusterReader } from "../../shared/kube/client.ts";
import { type KubeObject, kindOf, refTo } from "../../shared/kube/objects.ts";
import { inventoryOf } from "../../shared/stored/index.ts";
import { nameOf } from "./objects.ts";
import { isSecret } from "./reader.ts";
import { known, type Snapshot } from "./snapshot.ts";

/** A teardown as the function's own code describes it. It stays unknown where that would take a Secret's content. */
export function askCode(snapshot: Snapshot, fn: FunctionDefinition, parent: KubeObject): DescribedTeardown | undefined {
  const what = `the stages that function ${fn.name} gives ${nameOf(parent)}`;
  const read = (): Promise<DescribedTeardown> => describeWithCode(fn, parent, snapshot.reader);
  return known(snapshot.ask(`code ${parent.metadata.uid}/${fn.name}`, what, read));
}

async function describeWithCode(
  fn: FunctionDefinition,
  parent: KubeObject,
  reader: ClusterReader,
): Promise<DescribedTeardown> {
  const { group, kind } = fn.resource;
  if (isSecret({ group, kind })) throw new Error("they may depend on its content, which is never read");
  const served = await Promise.all(fn.versions.map((version) => reader.resource({ group, version, kind })));
  const resource = served.find(Boolean);
  if (!resource) throw new Error(`it does not know version ${kindOf(parent).version}`);
  const observed = (await reader.get({ ...refTo(parent), apiVersion: resource.apiVersion })) ?? parent;
  const described = await describeTeardown(fn, resource, observed, reader);
  const { stages, needed } = described;
  const picksSecrets = stages
    .flatMap(({ definition }) => definition.members)
    .some((members) => isSecret(members.kind) && (members.where || typeof members.delete === "function"));
  const recorded = inventoryOf(observed, fn.name)?.stages ?? [];
  const lacksStage = recorded.some((record) => !stages.some(({ name }) => name === record.name));
  if (picksSecrets || (lacksStage && needed.some((input) => isSecret(kindOf(input))))) {
    throw new Error("they depend on the content of a Secret, which is never read");
  }
  const unread = stages.find(({ complete }) => !complete);
  if (unread) throw unread.error;
  return described;
}
