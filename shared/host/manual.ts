import { randomUUID } from "node:crypto";
import { pluralOf } from "../crd/generate.ts";
import type { FunctionDefinition } from "../definition/function.ts";
import type { Runtime } from "../engine/engine.ts";
import { EventType, objectRefSchema, type Reply, type TriggerType } from "../events/protocol.ts";
import { apiVersionOf, type ObjectRef } from "../kube/objects.ts";
import { describeIssues, messageOf } from "../text.ts";
import type { Authorize } from "./auth.ts";
import { answerInFull, findDerived, unknownFunction } from "./dispatch.ts";
import { type ErrorStatus, RequestError, statusOf } from "./errors.ts";
import { logPass, type ManualReport, reportOn } from "./manual-report.ts";
import type { ResourceAttributes } from "./reviews.ts";

const MAX_PASSES = 32;

export interface ManualRequest {
  /** A function's name, or its kind in any spelling that kubectl takes. */
  function: string;
  namespace?: string;
  name: string;
  /** Absent where everybody may ask. */
  authorize?: Authorize;
}

/** Does all that can be done now for one object, standing in for the watcher that would deliver the follow-ups. */
export async function reconcileByHand(
  functions: readonly FunctionDefinition[],
  request: ManualRequest,
  runtime: Runtime,
): Promise<{ status: 200 | ErrorStatus; report: ManualReport }> {
  const fn = (await findDerived(functions, request.function, runtime)) ?? resolveFunction(functions, request.function);
  const send = async (type: TriggerType, data: ObjectRef): Promise<Reply> => {
    const trigger = { id: randomUUID(), source: "/unmoor/manual", type, function: fn.name, data };
    const reply = await answerInFull(functions, trigger, runtime);
    logPass(runtime, trigger, reply);
    return reply;
  };
  const dryRun = !runtime.writer;

  const ref = refFor(fn, request);
  await request.authorize?.(await attributesOf(fn, ref, runtime));
  let last = await send(EventType.reconcileRequested, ref);
  const earlier: Reply[] = [];
  // A dry run changes nothing, so another pass would only plan the same again.
  while (!dryRun && earlier.length + 1 < MAX_PASSES) {
    const isFollowUp = last.type === EventType.stageCompleted;
    if (!isFollowUp && last.data.requeueAfterSeconds !== 0) break;
    try {
      const next = await send(isFollowUp ? EventType.stageCompleted : EventType.resourceChanged, last.data);
      earlier.push(last);
      last = next;
    } catch (error) {
      const data = { ...objectRefSchema.parse(last.data), message: messageOf(error) };
      const failure = { ...last, type: EventType.reconcileFailed, data };
      return { status: statusOf(error), report: reportOn(failure, [...earlier, last], dryRun) };
    }
  }
  return { status: last.type === EventType.reconcileFailed ? 500 : 200, report: reportOn(last, earlier, dryRun) };
}

function refFor({ resource, versions }: FunctionDefinition, { namespace, name }: ManualRequest): ObjectRef {
  const apiVersion = apiVersionOf({ group: resource.group, version: versions[0] ?? "" });
  const ref = objectRefSchema.safeParse({ apiVersion, kind: resource.kind, namespace, name });
  if (!ref.success) throw new RequestError(400, describeIssues(ref.error));
  return ref.data;
}

/** A cluster-scoped object has no namespace here, or a Role in any namespace that the caller names would do. */
async function attributesOf(
  { resource }: FunctionDefinition,
  { namespace, name }: ObjectRef,
  { reader }: Runtime,
): Promise<ResourceAttributes> {
  const { group, kind, scope } = resource;
  const served = await reader.resource({ group, kind });
  const namespaced = scope !== "Cluster" && served?.namespaced !== false;
  return { group, resource: served?.plural ?? pluralOf(resource), namespace: namespaced ? namespace : undefined, name };
}

function resolveFunction(functions: readonly FunctionDefinition[], wanted: string): FunctionDefinition {
  const named = functions.find(({ name }) => name === wanted);
  if (named) return named;
  const [fn, ...others] = functions.filter((candidate) => spellings(candidate).includes(wanted.toLowerCase()));
  if (!fn) throw unknownFunction(functions, `or kind ${JSON.stringify(wanted)}`);
  if (others.length > 0) {
    const names = [fn, ...others].map(({ name }) => name).join(", ");
    throw new RequestError(400, `${JSON.stringify(wanted)} is ambiguous; use the name of a function: ${names}`);
  }
  return fn;
}

function spellings({ resource, versions }: FunctionDefinition): string[] {
  const suffixes = ["", `.${resource.group}`, ...versions.map((version) => `.${version}.${resource.group}`)];
  const names = [resource.kind, pluralOf(resource), ...(resource.shortNames ?? [])];
  return names.flatMap((name) => suffixes.map((suffix) => `${name}${suffix}`.toLowerCase()));
}
