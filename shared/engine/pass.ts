// One pass: read the parent, do what its situation calls for, and start again if something changed meanwhile.
import type { FunctionDefinition } from "../definition/function.ts";
import { EventType, type Hints, type ReplyData, type ReplyType, type Wake } from "../events/protocol.ts";
import type { ApiResource } from "../kube/discovery.ts";
import { hasStatus, isUnavailable, KindNotServedError } from "../kube/errors.ts";
import { apiVersionOf, isDeleting, type KubeObject, kindKey, type ObjectRef, withoutVersion } from "../kube/objects.ts";
import { createPass, type Pass, type Verdict } from "./context.ts";
import { converge, convergePaused, reportInvalid } from "./converge/index.ts";
import { reconcileSource } from "./derived/index.ts";
import { memberKindsOf } from "./derived/plan.ts";
import { withMemberKinds } from "./hooks/declared.ts";
import { type Invocation, type Runtime, startInvocation } from "./invocation.ts";
import { finishOrder } from "./order/finish.ts";
import { endsAttempt, problemFrom, StaleError } from "./problem.ts";
import { protectAfterFailure } from "./protect/index.ts";
import { Reads } from "./reads.ts";
import { releaseStrays, settleLateCreates } from "./release/gone.ts";
import { releaseSkipped, releaseUncovered } from "./release/index.ts";
import { isCovered, observeSituation } from "./situation.ts";
import { reportFailure } from "./status/index.ts";
import { deleteWithNamespace, reportPausedTeardown, tearDown } from "./teardown/index.ts";

export interface PassRequest {
  namespace?: string;
  name: string;
  /** If the object of this name has another uid or is gone, what this uid left behind is released. */
  uid?: string;
  hints?: Hints;
}

export interface PassResult {
  type: ReplyType;
  data: ReplyData;
  /** False when the object, or its kind, does not exist. */
  found: boolean;
}

const MAX_ATTEMPTS = 6;

/** Throws only when the API server is unavailable. Every other failure is a result. */
export async function runPass(
  defined: FunctionDefinition,
  request: PassRequest,
  runtime: Runtime,
): Promise<PassResult> {
  const invocation = startInvocation(runtime, request);
  for (const value of defined.confidential ?? []) invocation.secrets.noteValue(value);
  const { group, kind, scope } = defined.resource;
  const apiVersion = apiVersionOf({ group, version: String(defined.versions[0]) });
  const namespace = scope === "Cluster" ? undefined : request.namespace;
  const ref: ObjectRef = { apiVersion, kind, namespace, name: request.name };

  for (let attempt = 1; ; attempt++) {
    try {
      const reads = new Reads(invocation);
      const resource = await servedResource(defined, reads);
      ref.apiVersion = resource?.apiVersion ?? apiVersion;
      const observed = resource && (await readParent(ref, reads, request.hints));
      ref.uid = observed?.metadata.uid ?? request.uid;
      const vanished = request.uid !== observed?.metadata.uid && request.uid;
      // What the watcher saw of a parent that has vanished says nothing about a new one of the same name.
      const hints = vanished ? {} : request.hints;
      const fn = withKindsOf(observed, defined, request.hints);
      const pass = resource && observed && createPass(invocation, reads, { fn, resource, observed, hints });

      await settleLateCreates(invocation, reads, pass);
      const verdict = pass ? await handle(pass) : gone(resource);
      // This comes last, so that a new parent of the same name adopts before the garbage collector is let in.
      if (vanished) await releaseStrays(invocation, reads, fn, { ...ref, uid: vanished });
      const subscription = await subscriptionOf(fn, reads);
      return { ...reply(invocation, ref, { subscription, ...verdict }, pass?.reads.wakes), found: Boolean(pass) };
    } catch (error) {
      if (isUnavailable(error)) throw invocation.secrets.censor(error);
      const stale = error instanceof StaleError || hasStatus(error, 404, 409);
      if (stale && attempt < MAX_ATTEMPTS) continue;
      return { ...reply(invocation, ref, { type: EventType.reconcileFailed, ...problemFrom(error) }), found: true };
    }
  }
}

/** A function with `anyMemberKind`, with the kinds that this pass may touch. */
function withKindsOf(parent: KubeObject | undefined, defined: FunctionDefinition, hints?: Hints): FunctionDefinition {
  if (!defined.anyMemberKind) return defined;
  // The watcher knows on which kinds there may be marks that the object no longer tells of.
  const fn = { ...defined, reads: [...defined.reads, ...(hints?.kinds ?? [])] };
  try {
    return parent ? withMemberKinds(fn, parent) : fn;
  } catch {
    // The pass meets the same fault, and reports it.
    return fn;
  }
}

/** The watcher never drops such a kind, so one that cannot be read or watched would have it fail for good. */
async function subscriptionOf(fn: FunctionDefinition, reads: Reads): Promise<Verdict["subscription"]> {
  if (!fn.anyMemberKind) return undefined;
  const readable = memberKindsOf(fn).filter((kind) => reads.answeredKinds.has(kindKey(kind)));
  const served = await Promise.all(readable.map((kind) => reads.cluster.resource(kind)));
  const kinds = served.flatMap((each) => (each?.verbs.includes("watch") ? withoutVersion(each) : []));
  return { revision: "", targets: [], kinds };
}

async function handle(pass: Pass): Promise<Verdict> {
  const verdict = await handleSituation(pass).catch(async (error: unknown) => {
    pass.invocation.deadline.addGrace();
    const protects = pass.traits.protectsOnFailure && isCovered(pass) && !isDeleting(pass.parent);
    const unprotected =
      protects && !endsAttempt(error) ? await protectAfterFailure(pass).catch((cause) => cause) : undefined;
    return reportFailure(pass, unprotected ?? error);
  });
  await pass.actor.confirmCreates();
  return verdict;
}

/** No path leads from a deletion timestamp to `converge`, which is the only place where children are made. */
async function handleSituation(pass: Pass): Promise<Verdict> {
  const situation = await observeSituation(pass);
  switch (situation.is) {
    case "source":
      return reconcileSource(pass);
    case "not-covered":
      return releaseUncovered(pass);
    case "skipped":
      return releaseSkipped(pass, situation.unsupported);
    case "deleting":
      return tearDown(pass);
    case "deleting-order":
      return finishOrder(pass);
    case "deleting-paused":
      return reportPausedTeardown(pass, situation.paused);
    case "namespace-terminating":
      return deleteWithNamespace(pass);
    case "invalid":
      return reportInvalid(pass, situation);
    case "paused":
      return convergePaused(pass, situation.paused);
    case "live":
      return converge(pass, situation.warnings);
  }
}

function gone(resource: ApiResource | undefined): Verdict {
  return resource
    ? { type: EventType.reconcileCompleted, reason: "NotFound", message: "the object does not exist" }
    : { type: EventType.reconcileCompleted, reason: "KindNotServed", message: "the cluster does not serve its kind" };
}

async function servedResource(fn: FunctionDefinition, reads: Reads): Promise<ApiResource | undefined> {
  const { group, kind } = fn.resource;
  for (const version of fn.versions) {
    const served = await reads.cluster.resource({ group, version, kind });
    if (served) return served;
  }
  // The objects may live on in a version that the function does not know, so they must not be taken for gone.
  if (await reads.cluster.resource({ group, kind })) {
    throw new KindNotServedError({ group, kind, version: fn.versions.join(" or ") });
  }
  await reads.confirmNotServed();
  return undefined;
}

async function readParent(ref: ObjectRef, reads: Reads, hints: Hints = {}): Promise<KubeObject | undefined> {
  const parent = reads.cluster.get(ref);
  // A parent that has marked nothing is most likely new, and its namespace would be the next thing to read.
  if (hints.marked === 0 && ref.namespace) await Promise.allSettled([parent, reads.readNamespaceAhead(ref.namespace)]);
  return parent.catch((error: unknown) => {
    // Discovery has just forgotten this version, and the next attempt asks it again.
    throw error instanceof KindNotServedError ? new StaleError(error.message) : error;
  });
}

function reply(
  { secrets, writes }: Invocation,
  ref: ObjectRef,
  { type, ...verdict }: Verdict,
  wakeOn?: Wake[],
): Omit<PassResult, "found"> {
  const reason = secrets.scrub(verdict.reason);
  const message = secrets.scrub(verdict.message, true);
  // The description of a call is the function's own text, so it too may quote a Secret.
  const scrubbed = writes.map((write) => (write.verb === "call" ? secrets.scrub(write, true) : write));
  return { type, data: { ...ref, ...verdict, reason, message, wakeOn, writes: scrubbed } };
}
