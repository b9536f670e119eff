// The functions that are explored, each with the objects around it and with what its user may do.
import { children, defineFunction, kinds, matching, need, stage, z } from "unmoor";
import { generateCrd } from "../../shared/crd/generate.ts";
import { apiVersionOf } from "../../shared/kube/objects.ts";

export const PARENT = "corner";
const LABELS = { shop: PARENT };
const AS_USER = { fieldManager: "user" };

const resource = {
  group: "example.dev",
  version: "v1",
  kind: "Shop",
  spec: z.object({ open: z.boolean() }),
  status: z.object({}),
};

export const CRD = generateCrd(defineFunction({ resource, reconcile: () => ({}) }));

function manifest(kind, name, metadata = {}, body = {}) {
  return { apiVersion: apiVersionOf(kind), kind: kind.kind, metadata: { name, ...metadata }, ...body };
}

/** A shop has these ConfigMaps as children while it is open. */
function shop(names, options = {}) {
  const wanted = names.map((name) => manifest(kinds.ConfigMap, name, {}, { data: { maker: "shop" } }));
  const reconcile = ({ spec }) => ({ children: spec.open ? wanted : [] });
  return defineFunction({ resource, owns: [kinds.ConfigMap], reconcile, teardown: () => [], ...options });
}

/** A foreground deletion makes the child linger until the garbage collector has been there, as a workload does. */
const web = stage("web", children(kinds.ConfigMap, ["web"], { propagation: "Foreground" }));

/** A child, then a cleanup that needs the input `key`, then the member `door`. The bystander `window` is no member. */
function guarding(memberKind, memberBody, inputKind) {
  return {
    fn: shop(["web"], { manages: [memberKind], reads: [inputKind], needs: () => ({ key: need(inputKind, "key") }) }),
    teardown: ({ key }, call) => [
      web,
      stage("deregister", () => call({ name: "deregister" }, { hasInput: Boolean(key) }), { timeoutSeconds: 600 }),
      stage("door", matching(memberKind, { matchLabels: LABELS })),
    ],
    order: [{ child: "web" }, { cleanup: "deregister" }, { member: "door" }],
    others: [
      manifest(memberKind, "door", { labels: LABELS }, memberBody),
      manifest(memberKind, "window", {}, memberBody),
      manifest(inputKind, "key"),
    ],
  };
}

/**
 * `teardown` is given `call`, by which a cleanup waits for its turn like a request. `order` says the same for the
 * rules, which ask neither the function nor the engine. `others` exist before the parent does.
 */
export const SUBJECTS = {
  staged: {
    fn: shop(["web", "data"]),
    teardown: () => [web, stage("data", children(kinds.ConfigMap, ["data"]))],
    order: [{ child: "web" }, { child: "data" }],
    others: [],
  },
  guarded: guarding(kinds.Service, { spec: { clusterIP: "None" } }, kinds.Secret),
  // RBAC objects are guarded by finalizers alone.
  rbac: guarding(kinds.Role, {}, kinds.Role),
};

/** The requests that set the scene. */
export function setUp({ others }, namespace) {
  const inside = [...others, manifest(resource, PARENT, {}, { spec: { open: true } })];
  return [
    manifest(kinds.Namespace, namespace, {}, { spec: { finalizers: ["kubernetes"] } }),
    ...inside.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } })),
  ].map((object) => ({ method: "create", args: [object, AS_USER] }));
}

/** What the user can do, by name. */
export function userRequests(namespace) {
  const parent = { apiVersion: apiVersionOf(resource), kind: resource.kind, namespace, name: PARENT };
  const deletion = (ref, propagation) => ({ method: "delete", args: [ref, { propagation }] });
  const namesake = manifest(kinds.ConfigMap, "web", { namespace }, { data: { maker: "user" } });
  return {
    edit: { method: "patch", args: [parent, { spec: { open: false } }, AS_USER] },
    namesake: { method: "create", args: [namesake, AS_USER] },
    background: deletion(parent, "Background"),
    foreground: deletion(parent, "Foreground"),
    orphan: deletion(parent, "Orphan"),
    namespace: deletion({ apiVersion: "v1", kind: "Namespace", name: namespace }, "Background"),
  };
}

export const DELETIONS = ["background", "foreground", "orphan", "namespace"];
