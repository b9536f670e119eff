import { nameOf, optionsOf, portsOf } from "./cloud.ts";
import type { SolrCloud } from "./schema.ts";

type Probe = Record<string, unknown>;

const HANDLERS = ["exec", "httpGet", "tcpSocket", "grpc"];

export function probesOf(cloud: SolrCloud): Record<`${"startup" | "liveness" | "readiness"}Probe`, Probe> {
  const given = optionsOf(cloud).podOptions ?? {};
  const probe = (page: string, timings: Probe, custom: Probe = {}): Probe => {
    const overrides = Object.fromEntries(Object.entries(custom).filter(([, value]) => value));
    const httpGet = { scheme: "HTTP", path: `/solr/admin/info/${page}`, port: portsOf(cloud.spec).pod };
    const handler = HANDLERS.some((name) => name in overrides) ? {} : { httpGet };
    const merged = { timeoutSeconds: 1, successThreshold: 1, ...timings, ...handler, ...overrides };
    return withHost(merged, `${nameOf(cloud, "common")}.${cloud.metadata.namespace}`);
  };
  const liveness = { periodSeconds: 20, failureThreshold: 3 };
  const startup = given.startupProbe
    ? { ...liveness, timeoutSeconds: 30, failureThreshold: 15 }
    : { initialDelaySeconds: 10, periodSeconds: 5, failureThreshold: 10 };
  return {
    startupProbe: probe("system", startup, given.startupProbe),
    livenessProbe: probe("system", liveness, given.livenessProbe),
    readinessProbe: probe("health", { periodSeconds: 10, failureThreshold: 2 }, given.readinessProbe),
  };
}

function withHost(probe: Probe, value: string): Probe {
  const httpGet = probe.httpGet as { httpHeaders?: { name?: string }[] } | undefined;
  const headers = httpGet?.httpHeaders ?? [];
  if (!httpGet || headers.some(({ name }) => name?.toLowerCase() === "host")) return probe;
  return { ...probe, httpGet: { ...httpGet, httpHeaders: [...headers, { name: "Host", value }] } };
}
