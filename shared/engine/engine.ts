import type { FunctionDefinition } from "../definition/function.ts";
import {
  EventType,
  type Hints,
  type ReplyData,
  type ReplyType,
  type Wake,
  type WriteRecord,
} from "../events/protocol.ts";
import type { ApiResource } from "../kube/discovery.ts";
import { hasStatus, isUnavailable, KindNotServedError } from "../kube/errors.ts";
import { apiVersionOf, isDeleting, type KubeObject, type ObjectRef } from "../kube/objects.ts";
import { decideDerived } from "./derived.ts";
import { undoLateCreates } from "./late.ts";
import { decide, reportFailure } from "./lifecycle.ts";
import { type Journal, Pass, type Runtime, StaleError, type Verdict } from "./pass.ts";
import { problemFrom } from "./problem.ts";
import { relayedParent } from "./relay.ts";
import { releaseStrays } from "./release.ts";
import { Secrets } from "./secrets.ts";
import { tendSource } from "./source.ts";

export type { Runtime } from "./pass.ts";

export interface Target {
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

/** One pass over one object. It throws only when the API server is unavailable; other failures are results. */
export async function runPass(fn: FunctionDefinition, target: Target, given: Runtime): Promise<PassResult> {
  const secrets = new Secrets(target);
  const runtime = { ...given, log: secrets.guard(given.log) };
  const { group, kind, scope } = fn.resource;
  const namespace = scope === "Cluster" ? undefined : target.namespace;
  const { name } = target;
  const ref: ObjectRef = {
    apiVersion: apiVersionOf({ group, version: String(fn.versions[0]) }),
    kind,
    namespace,
    name,
  };
  const journal: Journal = { writes: [], created: [], cleanedUp: new Set(), secrets };
  const withoutSecrets = (write: WriteRecord): WriteRecord =>
    write.verb === "call" ? secrets.scrub(write, true) : write;
  let found = true;
  const result = ({ type, ...verdict }: Verdict, wakeOn?: Wake[]): PassResult => ({
    type,
    found,
    data: Object.assign({}, ref, verdict, {
      reason: secrets.scrub(verdict.reason),
      message: secrets.scrub(verdict.message, true),
      wakeOn,
      writes: journal.writes.map(withoutSecrets),
    }),
  });

  for (let attempt = 1; ; attempt++) {
    try {
      const resource = await servedResource(fn, runtime);
      ref.apiVersion = resource?.apiVersion ?? ref.apiVersion;
      const relayed = relayedParent(fn.name, ref, target.hints?.resourceVersion, runtime);
      const readAt = relayed?.readAt ?? performance.now();
      const observed = resource && (relayed?.observed ?? (await readParent(ref, runtime)));
      const uid = observed?.metadata.uid;
      const ours = !target.uid || target.uid === uid;
      const hints = ours ? (target.hints ?? {}) : { namespaceActive: target.hints?.namespaceActive };
      const pass = resource && observed && new Pass({ fn, resource, runtime, hints, journal, observed }, readAt);
      found = Boolean(pass);
      ref.uid = uid ?? target.uid;
      if (journal.created.length > 0) await undoLateCreates(fn, pass, runtime, journal);
      const verdict = pass ? await runOnce(pass) : gone(resource);
      // After the pass, so that a new parent of this name adopts before the garbage collector is let in.
      if (target.uid && !ours) {
        journal.writes.push(
          ...(await releaseStrays(fn, { function: fn.name, parent: { ...ref, uid: target.uid } }, runtime)),
        );
      }
      return result(verdict, pass?.observer.wakes);
    } catch (error) {
      if (isUnavailable(error)) throw secrets.censor(error);
      const stale = error instanceof StaleError || hasStatus(error, 404, 409);
      if (!stale || attempt === MAX_ATTEMPTS) return result({ type: EventType.reconcileFailed, ...problemFrom(error) });
    }
  }
}

async function runOnce(pass: Pass): Promise<Verdict> {
  const { derive, derived } = pass.fn;
  const decision = derive ? tendSource(pass) : derived ? decideDerived(pass, derived) : decide(pass);
  const verdict = await decision.catch((error: unknown) => reportFailure(pass, error));
  if (pass.journal.created.length > 0 && !isDeleting(pass.parent)) await pass.confirm();
  return verdict;
}

async function servedResource(
  { resource, versions }: FunctionDefinition,
  { reader }: Runtime,
): Promise<ApiResource | undefined> {
  for (const version of versions) {
    const served = await reader.resource({ group: resource.group, version, kind: resource.kind });
    if (served) return served;
  }
  const { group, kind } = resource;
  // The objects may live on in a version that the function does not know, so they must not be taken for gone.
  if (await reader.resource({ group, kind }))
    throw new KindNotServedError({ group, kind, version: versions.join(" or ") });
  await reader.ready();
  return undefined;
}

function readParent(ref: ObjectRef, { reader }: Runtime): Promise<KubeObject | undefined> {
  return reader.get(ref).catch((error: unknown) => {
    // Discovery has just forgotten this version, and the next attempt asks it again.
    throw error instanceof KindNotServedError ? new StaleError(error.message) : error;
  });
}

function gone(resource: ApiResource | undefined): Verdict {
  return resource
    ? { type: EventType.reconcileCompleted, reason: "NotFound", message: "the object does not exist" }
    : { type: EventType.reconcileCompleted, reason: "KindNotServed", message: "the cluster does not serve its kind" };
}
