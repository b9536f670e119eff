// For tools that look at a teardown without running it.
import type { FunctionDefinition } from "../../definition/function.ts";
import type { ClusterReader } from "../../kube/client.ts";
import type { ApiResource } from "../../kube/discovery.ts";
import { type KubeObject, refTo } from "../../kube/objects.ts";
import { silentLogger } from "../../log.ts";
import { inventoryOf } from "../../stored/index.ts";
import { createPass } from "../context.ts";
import { startInvocation } from "../invocation.ts";
import { Reads } from "../reads.ts";
import { placeOf, REMAINING, type TeardownParts } from "./model.ts";
import { type ObservedStage, observeDeclared, observeStage, withOptionalKinds } from "./observe.ts";

/** The parts of a teardown that only the function's code can give. */
export interface DescribedTeardown extends Pick<TeardownParts<ObservedStage>, "stages" | "placeOf"> {
  needed: KubeObject[];
  paused?: string;
}

/** Observes every stage as a pass would. It only reads, and calls no cleanup. */
export async function describeTeardown(
  fn: FunctionDefinition,
  resource: ApiResource,
  observed: KubeObject,
  reader: ClusterReader,
): Promise<DescribedTeardown> {
  const invocation = startInvocation({ reader, log: silentLogger }, observed.metadata);
  const context = createPass(invocation, new Reads(invocation), { fn, resource, observed });
  const { stages, needed } = await observeDeclared(context, inventoryOf(observed, fn.name)?.guarded ?? []);
  const lenient = [...stages, REMAINING].map((stage) => ({ ...stage, members: withOptionalKinds(stage.members) }));
  return {
    stages: await Promise.all(lenient.map((stage) => observeStage(context, stage))),
    placeOf: (child) => placeOf(refTo(child), context.marker, stages),
    needed: needed.map(({ object }) => object),
    paused: fn.paused?.(context.view.stored) || undefined,
  };
}
