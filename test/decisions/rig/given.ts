import { vi } from "vitest";
import { ApiError } from "../../../shared/kube/errors.ts";
import { refTo } from "../../../shared/kube/objects.ts";
import { run } from "./pass.ts";

// Each of these is one thing that has happened to the cluster before a row's pass, or happens during it.

export const added =
  (...manifests) =>
  (cluster) => {
    for (const manifest of manifests) cluster.create(manifest);
  };

export const edited = (label, patch) => (cluster) => {
  const object = cluster.find(label);
  cluster.patch(refTo(object), typeof patch === "function" ? patch(object) : patch);
};

export const withMetadata = (label, metadata) => edited(label, { metadata });

export const deleted = (label, propagation?) => (cluster) => {
  cluster.delete(refTo(cluster.find(label)), { propagation });
};

/** Deleted, with its finalizers taken off by hand. */
export const forced = (label) => (cluster) => {
  const ref = refTo(cluster.find(label));
  cluster.patch(ref, { metadata: { finalizers: null } });
  cluster.delete(ref);
};

export const terminating = (name) => (cluster) => {
  added({ apiVersion: "v1", kind: "Namespace", metadata: { name, finalizers: ["example.dev/content"] } })(cluster);
  deleted(`Namespace ${name}`)(cluster);
};

/** The garbage collector has finished with its own finalizers. It has orphaned dependents, and deleted none. */
export function collected(cluster) {
  const orphaning = cluster.objects.filter(({ metadata }) => metadata.finalizers?.includes("orphan"));
  for (const object of cluster.objects) {
    const { finalizers = [], ownerReferences = [] } = object.metadata;
    const owners = ownerReferences.filter(({ uid }) => !orphaning.some((owner) => owner.metadata.uid === uid));
    const rest = finalizers.filter((name) => name !== "orphan" && name !== "foregroundDeletion");
    if (owners.length < ownerReferences.length) cluster.patch(refTo(object), { metadata: { ownerReferences: owners } });
    if (rest.length < finalizers.length) cluster.patch(refTo(object), { metadata: { finalizers: rest } });
  }
}

export const later = (seconds) => () => vi.setSystemTime(Date.now() + seconds * 1000);

/** One earlier pass, of the row's function over the row's object unless `fn` or `of` says otherwise. */
export const passed =
  (other?) =>
  async (cluster, { fn, of }) => {
    const { reply, steps } = await run(cluster, { fn, of, ...other });
    if (reply.error) throw reply.error;
    return steps;
  };

/** Earlier passes, until one had nothing to do. */
export const settled = (other?) => async (cluster, row) => {
  for (let count = 0; count < 10; count++) {
    if ((await passed(other)(cluster, row)).length === 0) return;
  }
  throw new Error("the passes do not settle");
};

/** An answer of the API server, for a row's `refuse`. */
export function answer(status, message, ...causes) {
  return new ApiError(status, "request", { message, reason: status === 403 ? "Forbidden" : "", details: { causes } });
}
