// The CloudEvents of other systems. A function maps each to objects of its kind, and those get an ordinary pass.
import type { Concerned, EventContext } from "../definition/events.ts";
import type { FunctionDefinition } from "../definition/function.ts";
import { Deadline, type Runtime, viewOf } from "../engine/index.ts";
import { asOutsideEvent, type ReceivedEvent, withHttpSpan } from "../events/index.ts";
import { EventType, objectRefSchema, type Reply, type Trigger } from "../events/protocol.ts";
import { isUnavailable } from "../kube/errors.ts";
import { apiVersionOf, type KindRef, type ObjectMeta, type ObjectRef, objectKey } from "../kube/objects.ts";
import { describeIssues, messageOf } from "../text.ts";
import { secretsOf } from "./confidential.ts";
import { handleTrigger, logPass } from "./dispatch.ts";
import { deliverWithFollowUps } from "./follow-ups.ts";
import { withOrigin } from "./origin.ts";

const MAPPING = { what: "it", seconds: 30 };
const PASSES_AT_ONCE = 8;

export function takesEvent({ events = {} }: FunctionDefinition, type: string): boolean {
  return Object.hasOwn(events, type);
}

/**
 * Reconciles all that the event concerns. A pass that fails is no error here: it says so on its object, and the watcher
 * takes it from there. One function's fault does not keep the event from the others, and is thrown at the end.
 */
export async function handleOutsideEvent(
  functions: readonly FunctionDefinition[],
  event: ReceivedEvent,
  httpSpan: string | undefined,
  runtime: Runtime,
  looksAfter?: (metadata: ObjectMeta) => boolean,
): Promise<void> {
  const faults: unknown[] = [];
  const deliver = async (trigger: Trigger): Promise<Reply> =>
    logPass(runtime, trigger, await handleTrigger(functions, trigger, runtime));
  const mapped = await Promise.allSettled(functions.map((fn) => triggersForOutsideEvent(fn, event, runtime)));
  for (const result of mapped) if (result.status === "rejected") faults.push(result.reason);
  const queue = mapped.flatMap((result) => (result.status === "fulfilled" ? result.value : [])).values();
  const reconcile = async (trigger: Trigger): Promise<void> => {
    const object = looksAfter && (await runtime.reader.get(trigger.data, { metadataOnly: true }));
    if (looksAfter && !(object && looksAfter(object.metadata))) return;
    await deliverWithFollowUps(withHttpSpan(trigger, httpSpan), deliver, { dryRun: !runtime.writer });
  };
  const work = async (): Promise<void> => {
    for (const trigger of queue) await reconcile(trigger).catch((error) => faults.push(error));
  };
  await Promise.all(Array.from({ length: PASSES_AT_ONCE }, work));
  if (faults.length > 0) throw faults[0];
}

/** One trigger for each object that the function names, and none if it does not take this type. */
export async function triggersForOutsideEvent(
  fn: FunctionDefinition,
  received: ReceivedEvent,
  { reader, log: hostLog }: Runtime,
): Promise<Trigger[]> {
  const route = takesEvent(fn, received.type) && fn.events?.[received.type];
  if (!route) return [];
  const event = asOutsideEvent(received, route.data);
  const { id, source, type } = event;
  const fields = { function: fn.name, event: type };
  const secrets = secretsOf([fn]);
  const log = secrets.guard(hostLog).with(fields);
  const refs = await withOrigin({ fields, log: secrets.guard(hostLog) }, async () => {
    const kind = await servedKind(fn, reader);
    const parents: EventContext<never>["parents"] = async ({ namespace, selector } = {}) =>
      (await reader.list(kind, { namespace, selector })).map((object) => viewOf(fn, object).stored as never);
    const context = { parents, settings: fn.configured, log };
    const objects = await new Deadline().runWithSignal(
      (signal) => route.objects(event, { ...context, signal }),
      MAPPING,
    );
    if (!Array.isArray(objects)) throw new Error("objects must give a list, such as [{ namespace, name }]");
    return objects.map((object) => refOf(object, fn, kind));
  }).catch((error: unknown) => {
    // The sender gets to read this.
    if (isUnavailable(error)) throw secrets.censor(error);
    throw new Error(`function ${fn.name} could not map a ${type} event: ${secrets.redact(messageOf(error))}`);
  });
  const unique = [...new Map(refs.map((ref) => [objectKey(ref), ref])).values()];
  log.debug("event mapped", { id, objects: unique.length });
  return unique.map((data) => ({ id, source, type: EventType.resourceChanged, function: fn.name, data }));
}

/** If no version is served, the first stands in, and whatever uses it says so. */
async function servedKind(fn: FunctionDefinition, reader: Runtime["reader"]): Promise<Required<KindRef>> {
  const { group, kind } = fn.resource;
  for (const version of fn.versions)
    if (await reader.resource({ group, version, kind })) return { group, version, kind };
  return { group, version: String(fn.versions[0]), kind };
}

function refOf(object: Concerned, { resource }: FunctionDefinition, kind: Required<KindRef>): ObjectRef {
  const { namespace, name } = "metadata" in object ? object.metadata : object;
  const { data, error } = objectRefSchema.safeParse({
    apiVersion: apiVersionOf(kind),
    kind: kind.kind,
    namespace,
    name,
  });
  if (error) throw new Error(describeIssues(error));
  if (resource.scope === "Cluster") return { ...data, namespace: undefined };
  if (!data.namespace) throw new Error(`${kind.kind} is namespaced, but no namespace was given for ${data.name}`);
  return data;
}
