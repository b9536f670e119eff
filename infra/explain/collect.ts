import type { FunctionDefinition } from "../../shared/definition/function.ts";
import type { ClusterReader } from "../../shared/kube/client.ts";
import { ApiError, hasStatus, KindNotServedError, UnreachableError } from "../../shared/kube/errors.ts";
import { type KubeObject, kindKey, kindOf, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import type { Served } from "../../shared/kube/resolve.ts";
import { messageOf, truncate } from "../../shared/text.ts";
import { holdPolicy, holdPolicyWarning } from "../deploy/hold-policy.ts";
import { describeWithCode } from "./code.ts";
import { type Answer, Facts, type Query } from "./facts.ts";
import { OnceReader } from "./reader.ts";

/** The diagnosis reads the spec of every one of these that it lists. */
const LISTED_IN_FULL = new Set([
  "APIService.apiregistration.k8s.io",
  "ClusterRoleBinding.rbac.authorization.k8s.io",
  "MutatingWebhookConfiguration.admissionregistration.k8s.io",
  "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
]);
const LISTED_IN_FULL_IN_A_NAMESPACE = new Set(["Pod", "PersistentVolumeClaim", "EndpointSlice.discovery.k8s.io"]);
/** With more objects of one kind to read, one list is cheaper. */
const MOST_GETS = 8;

/** Runs `diagnose` until it has no more questions, and reads what it asks for in between. */
export async function collect<T>(
  cluster: ClusterReader,
  served: Served,
  functions: readonly FunctionDefinition[],
  diagnose: (facts: Facts) => T,
): Promise<T> {
  const reader = new OnceReader(cluster);
  const answers = new Map<string, Answer>();
  for (;;) {
    const facts = new Facts(served, answers);
    const result = diagnose(facts);
    if (facts.wanted.size === 0) return result;
    const get = batchedGet(reader, [...facts.wanted.values()]);
    await Promise.all(
      [...facts.wanted].map(async ([key, query]) => {
        const read = query.type === "object" ? get(query.ref, query.full) : answer(query, reader, functions);
        answers.set(key, await read.then((value) => ({ value })).catch((error: unknown) => failure(query, error)));
      }),
    );
  }
}

async function answer(
  query: Exclude<Query, { type: "object" }>,
  reader: ClusterReader,
  functions: readonly FunctionDefinition[],
): Promise<unknown> {
  if (query.type === "list") {
    const { kind, namespace, label } = query;
    const full = LISTED_IN_FULL.has(kindKey(kind)) || (namespace && LISTED_IN_FULL_IN_A_NAMESPACE.has(kindKey(kind)));
    const selector = label ? { matchExpressions: [{ key: label, operator: "Exists" as const }] } : undefined;
    return reader.list(kind, { namespace, selector, metadataOnly: !full }).catch(unlessServed([]));
  }
  if (query.type === "code") {
    const fn = functions.find(({ name }) => name === query.function);
    if (!fn) throw new Error("its code was not given");
    return describeWithCode(fn, query.parent, reader);
  }
  // The warning is silent about what it may not read, so that is found out first.
  for (const manifest of holdPolicy()) {
    await reader.get(refTo(manifest), { metadataOnly: true }).catch(unlessServed(undefined));
  }
  return holdPolicyWarning(reader);
}

function batchedGet(reader: ClusterReader, queries: Query[]): (ref: ObjectRef, full: boolean) => Promise<unknown> {
  const batchOf = (ref: ObjectRef, full: boolean): string => `${kindKey(kindOf(ref))}/${ref.namespace}/${full}`;
  const sizes = new Map<string, number>();
  for (const query of queries) {
    if (query.type !== "object") continue;
    const batch = batchOf(query.ref, query.full);
    sizes.set(batch, (sizes.get(batch) ?? 0) + 1);
  }
  const lists = new Map<string, Promise<Map<string, KubeObject> | undefined>>();
  return async (ref, full) => {
    const batch = batchOf(ref, full);
    const metadataOnly = !full;
    if ((sizes.get(batch) ?? 0) > MOST_GETS && !lists.has(batch)) {
      const byName = reader.list(kindOf(ref), { namespace: ref.namespace, metadataOnly }).then(
        (objects) => new Map(objects.map((object) => [object.metadata.name, object])),
        // The right to get does not imply the right to list.
        () => undefined,
      );
      lists.set(batch, byName);
    }
    const listed = await lists.get(batch);
    return listed ? listed.get(ref.name) : reader.get(ref, { metadataOnly }).catch(unlessServed(undefined));
  };
}

function unlessServed<T>(nothing: T): (error: unknown) => T {
  return (error) => {
    if (!(error instanceof KindNotServedError)) throw error;
    return nothing;
  };
}

function failure(query: Query, error: unknown): Answer {
  const kind = query.type === "object" ? kindOf(query.ref) : query.type === "list" ? query.kind : undefined;
  // Another group may hang by itself. Without the core group there is no cluster to explain.
  if (hasStatus(error, 401) || (error instanceof UnreachableError && !kind?.group)) throw error;
  if (hasStatus(error, 403)) return { reason: "forbidden", serverFault: false };
  const refusal = error instanceof ApiError ? error : undefined;
  return { reason: truncate(refusal?.said ?? messageOf(error), 400), serverFault: (refusal?.status ?? 0) >= 500 };
}
