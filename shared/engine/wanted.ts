import type { Child } from "../definition/outcome.ts";
import type { Stage } from "../definition/stages.ts";
import { isRecord } from "../json.ts";
import type { ApiResource } from "../kube/discovery.ts";
import { KindNotServedError } from "../kube/errors.ts";
import { describeRef, kindOf, type Manifest, type ObjectRef, objectKey, refTo } from "../kube/objects.ts";
import { isPathSegment } from "../kube/paths.ts";
import { canOwn, isUnmoorKey, withoutKeys } from "../stored/index.ts";
import { requireDeclared } from "./context.ts";
import type { Pass } from "./pass.ts";
import type { WantedChild } from "./plan-child.ts";
import { type Problem, problemFrom } from "./problem.ts";
import { stageOfChild } from "./stages.ts";

/** Checks what a function asked for and completes it. A kind that is not served yet holds up no other child. */
export async function resolveChildren(
  pass: Pass,
  stages: Stage[],
  asked: (Manifest | Child)[],
): Promise<{ wanted: WantedChild[]; problems: Problem[] }> {
  const wanted = new Map<string, WantedChild>();
  const problems: Problem[] = [];
  for (const [index, item] of asked.entries()) {
    const child = (isRecord(item) && !("kind" in item) && "manifest" in item ? item : { manifest: item }) as Child;
    const { apiVersion, kind, metadata } = child.manifest ?? {};
    if (!apiVersion || !kind || typeof metadata?.name !== "string" || !isPathSegment(metadata.name)) {
      throw new Error(`children[${index}] needs an apiVersion, a kind and a valid metadata.name`);
    }
    requireDeclared(pass, kindOf(child.manifest), ["owns"]);
    const resource = await pass.runtime.reader.resource(kindOf(child.manifest));
    if (!resource) {
      problems.push(problemFrom(new KindNotServedError(kindOf(child.manifest))));
      continue;
    }
    const manifest = wireForm(child.manifest, resource, pass.observed.metadata.namespace);
    const ref = refTo(manifest);
    if (wanted.has(objectKey(ref))) throw new Error(`${describeRef(ref)} is listed twice among the children`);
    const stage = stageOfChild(pass, stages, ref);
    const held = stage && stages.indexOf(stage) > 0 && canOwn(pass.marker.parent, ref) && (await mayHold(pass, ref));
    wanted.set(
      objectKey(ref),
      Object.assign({}, child, { manifest, stage: stage?.name, hold: held ? resource.plural : undefined }),
    );
  }
  return { wanted: [...wanted.values()], problems };
}

/** A terminating namespace starts no teardown of a parent outside it, so a hold there would never end. */
export async function mayHold(pass: Pass, { namespace }: ObjectRef): Promise<boolean> {
  return namespace === pass.observed.metadata.namespace || !namespace || !(await pass.isTerminating(namespace));
}

/** Plain JSON, without what the server or the engine owns, and spelt as the server will store it. */
function wireForm(given: Manifest, resource: ApiResource, parentNamespace: string | undefined): Manifest {
  const { status: _, metadata, ...body } = given;
  const namespace = resource.namespaced ? (metadata.namespace ?? parentNamespace) : undefined;
  const name = describeRef({ kind: given.kind, name: metadata.name });
  if (resource.namespaced && !namespace) throw new Error(`${name} needs a namespace, as its parent has none`);
  const owned = ["ownerReferences", "finalizers"].find((field) => field in metadata);
  if (owned) throw new Error(`${name} sets metadata.${owned}, which the engine manages`);
  if (given.apiVersion === "v1" && given.kind === "Secret" && isRecord(body.stringData)) {
    // The server moves stringData into data, where an apply could neither notice nor remove it.
    const encoded = Object.entries(body.stringData)
      .filter(([, text]) => text !== undefined)
      .map(([key, text]) => [key, Buffer.from(String(text)).toString("base64")]);
    body.data = { ...(body.data as object), ...Object.fromEntries(encoded) };
    body.stringData = undefined;
  }
  const labels = withoutKeys(metadata.labels, isUnmoorKey);
  const annotations = withoutKeys(metadata.annotations, isUnmoorKey);
  return JSON.parse(JSON.stringify({ ...body, metadata: { name: metadata.name, namespace, labels, annotations } }));
}
