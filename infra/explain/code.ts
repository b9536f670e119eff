import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { viewOf } from "../../shared/engine/index.ts";
import { Pass } from "../../shared/engine/pass.ts";
import { Secrets } from "../../shared/engine/secrets.ts";
import { describeTeardown, foreignMembers, type Member, stageOfChild } from "../../shared/engine/stages.ts";
import type { ClusterReader } from "../../shared/kube/client.ts";
import { type KubeObject, kindOf, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import { silentLogger } from "../../shared/log.ts";
import { inventoryOf } from "../../shared/stored/index.ts";
import { isSecret } from "./reader.ts";

/** A teardown as the function's own code describes it. */
export interface Described {
  stages: { name: string; cleanup: boolean; members: Member[] }[];
  stageOfChild(child: ObjectRef): string | undefined;
  needed: KubeObject[];
  paused?: string;
}

/** Asks the engine what it would ask itself. The pass has no writer, and no cleanup is called. */
export async function describeWithCode(
  fn: FunctionDefinition,
  parent: KubeObject,
  reader: ClusterReader,
): Promise<Described> {
  const { group, kind } = fn.resource;
  if (fn.derived && isSecret({ group, kind })) throw new Error("they may depend on its content, which is never read");
  const served = await Promise.all(fn.versions.map((version) => reader.resource({ group, version, kind })));
  const resource = served.find(Boolean);
  if (!resource) throw new Error(`it does not know version ${kindOf(parent).version}`);
  const observed = (await reader.get({ ...refTo(parent), apiVersion: resource.apiVersion })) ?? parent;
  const journal = { writes: [], created: [], cleanedUp: new Set<string>(), secrets: new Secrets({ name: "" }) };
  const pass = new Pass({ fn, resource, runtime: { reader, log: silentLogger }, hints: {}, journal, observed });
  const view = viewOf(fn, observed);
  const inventory = inventoryOf(observed, fn.name);
  const { stages, needed } = await describeTeardown(pass, view, inventory?.guarded ?? []);
  const picksSecrets = stages
    .flatMap(({ members }) => members)
    .some((members) => isSecret(members.kind) && (members.where || typeof members.delete === "function"));
  const lacksStage = inventory?.stages.some((recorded) => !stages.some(({ name }) => name === recorded.name));
  if (picksSecrets || (lacksStage && needed.some(({ object }) => isSecret(kindOf(object))))) {
    throw new Error("they depend on the content of a Secret, which is never read");
  }
  return {
    stages: await Promise.all(
      stages.map(async (stage) => {
        // A missing kind fails the stage when its turn comes, and the parent's condition then says so.
        const lenient = { ...stage, members: stage.members.map((members) => ({ ...members, kindRequired: false })) };
        return { name: stage.name, cleanup: Boolean(stage.cleanup), members: await foreignMembers(pass, lenient) };
      }),
    ),
    stageOfChild: (child) => stageOfChild(pass, stages, child)?.name,
    needed: needed.map(({ object }) => object),
    paused: fn.paused?.(view.stored) || undefined,
  };
}
