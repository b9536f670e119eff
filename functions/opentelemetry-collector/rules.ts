import { type Component, enabled } from "./config.ts";
import { at, listAt, type Mapping, mappingAt, textAt } from "./values.ts";

export interface Rule {
  apiGroups: [string];
  resources: string[];
  verbs: string[];
}

const rule = (group: string, resources: string, verbs: string): Rule => ({
  apiGroups: [group],
  resources: resources.split(/\s+/),
  verbs: verbs.split(" "),
});

function attributeRules(settings: unknown): Rule[] {
  const verbs = "get watch list";
  const fields = listAt(settings, "extract", "metadata").map(String);
  const needsOwners =
    fields.length === 0 || fields.some((field) => /^(k8s\.deployment\.(name|uid)|service\.name)$/.test(field));
  return [
    rule("", "pods namespaces", verbs),
    ...(needsOwners ? [rule("apps", "replicasets", verbs)] : []),
    ...fields.filter((field) => field.includes("k8s.node")).map(() => rule("", "nodes", verbs)),
  ];
}

function detectorRules(settings: unknown): Rule[] {
  return listAt(settings, "detectors").flatMap((detector) => {
    if (detector === "k8snode") return rule("", "nodes", "get list");
    if (detector !== "openshift") return [];
    return rule("config.openshift.io", "infrastructures infrastructures/status", "get watch list");
  });
}

function kubeletRules(settings: unknown): Rule[] {
  const utilization = /^k8s\.(container|pod)\.(cpu|memory)_(limit|request)_utilization$/;
  const metrics = Object.entries(mappingAt(settings, "metrics"));
  const needsProxy =
    listAt(settings, "extra_metadata_labels").length > 0 ||
    metrics.some(([name, metric]) => utilization.test(name) && at(metric, "enabled") === true);
  return [rule("", "nodes/stats", "get"), ...(needsProxy ? [rule("", "nodes/proxy", "get")] : [])];
}

function clusterRules(settings: unknown): Rule[] {
  const groups = {
    "": `events namespaces namespaces/status nodes nodes/spec persistentvolumeclaims persistentvolumes pods pods/status
      replicationcontrollers replicationcontrollers/status resourcequotas services`,
    apps: "daemonsets deployments replicasets statefulsets",
    extensions: "daemonsets deployments replicasets",
    batch: "jobs cronjobs",
    autoscaling: "horizontalpodautoscalers",
    ...(at(settings, "distribution") === "openshift" && { "quota.openshift.io": "clusterresourcequotas" }),
  };
  return Object.entries(groups).map(([group, resources]) => rule(group, resources, "get list watch"));
}

function objectRules(settings: unknown): Rule[] {
  return listAt(settings, "objects").map((object) => {
    const [name, mode] = [textAt(object, "name"), textAt(object, "mode")];
    const gets = mode === "pull" && name !== "events" && name !== "events.k8s.io";
    const verbs = ["list", ...(mode === "watch" ? ["watch"] : []), ...(gets ? ["get"] : [])];
    return { apiGroups: [textAt(object, "group")], resources: [name], verbs };
  });
}

function observerRules(settings: unknown): Rule[] {
  const observed = ["pods", "services", "nodes"].filter((resource) => at(settings, `observe_${resource}`) === true);
  return observed.map((resource) => rule("", resource, "list watch"));
}

const RULES = new Map<string, (settings: unknown) => Rule[]>([
  ["receivers kubeletstats", kubeletRules],
  ["receivers kubelet_stats", kubeletRules],
  ["receivers k8s_events", () => [rule("", "events", "get list watch")]],
  ["receivers k8s_cluster", clusterRules],
  ["receivers k8sobjects", objectRules],
  ["receivers k8s_objects", objectRules],
  ["processors k8sattributes", attributeRules],
  ["processors k8s_attributes", attributeRules],
  ["processors resourcedetection", detectorRules],
  ["processors resource_detection", detectorRules],
  ["extensions k8s_observer", observerRules],
  [
    "extensions k8s_leader_elector",
    () => [rule("coordination.k8s.io", "leases", "get list watch create update patch delete")],
  ],
]);

/** What the enabled components need across the cluster. */
export function rulesOf(config: Mapping): Rule[] {
  const needs = ({ section, type, settings }: Component): Rule[] => RULES.get(`${section} ${type}`)?.(settings) ?? [];
  return (["receivers", "processors", "extensions"] as const).flatMap((section) =>
    enabled(config, section).flatMap(needs),
  );
}

/** As kubectl spells them: `pods`, `replicasets.apps`. */
export function resourcesIn(rules: Rule[]): string[] {
  const names = rules.flatMap(({ apiGroups: [group], resources }) =>
    resources.map((resource) => (group ? `${resource}.${group}` : resource)),
  );
  return [...new Set(names)];
}

/** What the built-in components only read. `nodes/proxy` reaches into every container, and leases are written. */
export const STANDARD_RESOURCES = resourcesIn([
  ...clusterRules({ distribution: "openshift" }),
  ...detectorRules({ detectors: ["openshift"] }),
  ...kubeletRules({}),
]);
