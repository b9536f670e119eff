export type { AuditEntry } from "../local/audit.ts";
export type { AuditFilter } from "./audit.ts";
export type { ClusterOptions, Target, TestCluster } from "./cluster.ts";
export { useCluster } from "./cluster.ts";
export type { UntilOptions } from "./wait.ts";
export { until } from "./wait.ts";
