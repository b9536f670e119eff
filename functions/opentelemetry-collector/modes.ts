import { at, listAt, textAt } from "./values.ts";

export const MODES = ["deployment", "daemonset", "statefulset", "sidecar"] as const;
export type Mode = (typeof MODES)[number];

const WORKLOAD_MODES = MODES.filter((mode) => mode !== "sidecar");

/** What it takes for a field to be in use, said once for the function and once in CEL for the API server. */
const USES = {
  items: { test: (value: unknown) => listAt(value).length > 0, cel: (path: string) => `size(${path}) > 0` },
  text: { test: (value: unknown) => textAt(value) !== "", cel: (path: string) => `${path} != ''` },
  presence: { test: (value: unknown) => value !== undefined, cel: () => "true" },
  type: {
    test: (value: unknown) => textAt(value, "type") !== "",
    cel: (path: string) => `has(${path}.type) && ${path}.type != ''`,
  },
};

const RESTRICTED: [field: string, use: keyof typeof USES, modes: readonly Mode[]][] = [
  ["volumeClaimTemplates", "items", ["statefulset"]],
  ["persistentVolumeClaimRetentionPolicy", "presence", ["statefulset"]],
  ["deploymentUpdateStrategy", "type", ["deployment"]],
  ["daemonSetUpdateStrategy", "type", ["daemonset"]],
  ["updateStrategy", "type", ["daemonset"]],
  ["tolerations", "items", WORKLOAD_MODES],
  ["priorityClassName", "text", WORKLOAD_MODES],
  ["affinity", "presence", WORKLOAD_MODES],
  ["additionalContainers", "items", WORKLOAD_MODES],
  ["ingress", "type", WORKLOAD_MODES],
];

/** The fields that only some modes have. */
export const MODE_RULES = RESTRICTED.map(([field, use, modes]) => ({
  rule: `self.mode in ${JSON.stringify(modes)} || !(has(self.${field}) && ${USES[use].cel(`self.${field}`)})`,
  message: `spec.${field}: ${modes.length === 1 ? `needs mode ${modes[0]}` : "cannot be used in mode sidecar"}`,
  isBrokenBy: (spec: { mode: Mode }) => !modes.includes(spec.mode) && USES[use].test(at(spec, field)),
}));

export const IMMUTABLE_MODE = "cannot be changed; delete the collector and create it again";
