import { children, defineFunction, kinds, matching, need, stage, z } from "unmoor";
import { HOME } from "./describe.ts";
import { outside } from "./pass.ts";

export const resource = {
  group: "example.dev",
  version: "v1",
  kind: "Shop",
  spec: z.object({ size: z.number().default(1) }),
  status: z.object({ visitors: z.number().optional() }),
};

/** The function of most rows. It does nothing until `options` says what. */
export function shop(options = {}) {
  return defineFunction({
    resource,
    owns: [kinds.ConfigMap, kinds.Deployment, kinds.ClusterRole],
    manages: [kinds.Service, kinds.PersistentVolumeClaim],
    reads: [kinds.Secret, kinds.Pod],
    reconcile: () => ({}),
    ...options,
  });
}

/** A shop with these children. */
export function shopWith(list, options = {}) {
  return shop({ reconcile: () => ({ children: list }), ...options });
}

export function object(apiVersion, kind, name, metadata = {}, body = {}) {
  return { apiVersion, kind, metadata: { namespace: HOME, name, ...metadata }, ...body };
}

export const aShop = (name, metadata?) => object("example.dev/v1", "Shop", name, metadata, { spec: {} });
export const configMap = (name, data, metadata?) => object("v1", "ConfigMap", name, metadata, { data });
export const deployment = (name, replicas, metadata?) =>
  object("apps/v1", "Deployment", name, metadata, { spec: { replicas } });
export const ownerReference = (kind, name, controller?) => ({
  apiVersion: "example.dev/v1",
  kind,
  name,
  uid: `${name}-1`,
  controller,
});

// Children.
export const menu = configMap("menu", { soup: "leek" });
export const web = deployment("web", 1);
export const role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: { name: "buyer" } };

// Objects that something else makes.
export const LABELS = { shop: "corner" };
export const door = object("v1", "Service", "door", { labels: LABELS });
export const disk = object("v1", "PersistentVolumeClaim", "disk", { labels: LABELS });
export const clerk = object("v1", "Pod", "clerk", { labels: LABELS });
export const key = object("v1", "Secret", "key", {}, { data: { token: "c2VzYW1l" } });

// Stages.
export const app = stage("app", children(kinds.Deployment));
export const config = stage("config", children(kinds.ConfigMap));
export const traffic = stage("traffic", matching(kinds.Service, { matchLabels: LABELS }));
export const storage = stage("storage", matching(kinds.PersistentVolumeClaim, { matchLabels: LABELS }));
export const deregister = stage("deregister", () => outside("deregister"));
export const needsKey = () => ({ key: need(kinds.Secret, "key") });

/** Two stages of children, of which the second is held. */
export const staged = (options = {}) => shopWith([web, menu], { teardown: () => [app, config], ...options });

/** Members that are not children, of which `disk` is held, and a needed Secret. */
export const guarding = (options = {}) => shop({ needs: needsKey, teardown: () => [traffic, storage], ...options });

/** It only keeps the order of these, each of which is a stage. */
export function ordering(earlyDelete, ...stages) {
  const { ConfigMap, Deployment, PersistentVolumeClaim, Pod, ReplicaSet, Service } = kinds;
  return shop({
    ...{ owns: [], reads: [], manages: [Service, PersistentVolumeClaim, ConfigMap, Deployment, ReplicaSet, Pod] },
    beginsDeletions: false,
    teardown: () =>
      stages.map((kind) =>
        stage(kind.kind, matching(kind, { matchLabels: LABELS }, { delete: false }), { earlyDelete }),
      ),
  });
}
