// Runs a pass so that it overlaps no other work for its object, and so that its faults stay with that object.
import type { FunctionDefinition } from "../definition/function.ts";
import { type PassRequest, type PassResult, type Runtime, runPass } from "../engine/index.ts";
import { EventType } from "../events/protocol.ts";
import { apiVersionOf, describeRef, type ObjectRef } from "../kube/objects.ts";
import { forgetCalls, withExclusiveCalls } from "./calls.ts";
import { StoppedError, withOrigin } from "./origin.ts";
import { suspendable } from "./suspension.ts";
import { takeTurn } from "./turns.ts";

/** Takes what `runPass` takes, and like it throws only when the API server is unavailable. */
export async function runIsolatedPass(
  fn: FunctionDefinition,
  request: PassRequest,
  runtime: Runtime,
): Promise<PassResult> {
  const { group, kind, scope } = fn.resource;
  const apiVersion = apiVersionOf({ group, version: String(fn.versions[0]) });
  const { name, uid } = request;
  const ref: ObjectRef = {
    apiVersion,
    kind,
    namespace: scope === "Cluster" ? undefined : request.namespace,
    name,
    uid,
  };
  // The key has no uid, because what is made outside the cluster is often known by the object's name alone. A dry run
  // changes nothing, so it does not wait behind real passes.
  const key = [runtime.writer?.transport.server.href ?? "dry run", fn.name, describeRef(ref)].join(" ");

  const endTurn = await takeTurn(key);
  if (!endTurn) return failure(ref, "Busy", "earlier passes over this object have not ended; try again");
  try {
    return await runStoppablePass(fn, { key, ref, request }, runtime);
  } finally {
    endTurn();
  }
}

async function runStoppablePass(
  definition: FunctionDefinition,
  { key, ref, request }: { key: string; ref: ObjectRef; request: PassRequest },
  runtime: Runtime,
): Promise<PassResult> {
  const { fn, refusal, suspend } = suspendable(definition, key);
  if (refusal) return failure(ref, "ReconcileError", refusal);
  const fields = { function: fn.name, object: describeRef(ref) };
  const onStopped = (error: Error): void => {
    suspend(error);
    forgetCalls(key);
  };
  const { proxy, revoke } = Proxy.revocable(withExclusiveCalls(fn, { key, object: fields.object }), {});
  try {
    return await withOrigin({ fields, log: runtime.log, onStopped }, () => runPass(proxy, request, runtime));
  } catch (error) {
    if (!(error instanceof StoppedError)) throw error;
    // The engine may take the pass up again at a hook's time limit, out of turn. Without its function it cannot go on.
    revoke();
    return failure(ref, "ReconcileError", error.message);
  }
}

function failure(ref: ObjectRef, reason: string, message: string): PassResult {
  return { type: EventType.reconcileFailed, data: { ...ref, reason, message, writes: [] }, found: true };
}
