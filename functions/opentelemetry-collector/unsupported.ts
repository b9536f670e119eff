import type { Unsupported } from "unmoor";
import { PIPELINE_KEYS, SECTIONS, SERVICE_KEYS } from "./config.ts";
import { type Collector, GROUP, type Spec, specSchema } from "./schema.ts";
import { isSet, type Mapping, mappingAt } from "./values.ts";

const ALLOCATOR_LABEL = `${GROUP}/target-allocator`;

function reported(rows: [applies: unknown, field: string, message: string][]): Unsupported[] {
  return rows.filter(([applies]) => applies).map(([, field, message]) => ({ field, message }));
}

/** What rules out the whole collector. Without its allocator, every replica would scrape every target. */
export function obstaclesIn({ metadata, spec }: Collector): Unsupported[] {
  const allocator = "the target allocator is not implemented, so no child is made or changed";
  return reported([
    [spec.mode === "sidecar", "spec.mode", "sidecar injection is not implemented, so no child is made or changed"],
    [spec.targetAllocator?.enabled, "spec.targetAllocator.enabled", allocator],
    [metadata.labels?.[ALLOCATOR_LABEL], `metadata.labels[${ALLOCATOR_LABEL}]`, allocator],
  ]);
}

function unknownKeys(field: string, value: unknown, known: readonly string[]): Unsupported[] {
  return Object.entries(mappingAt(value))
    .filter(([key, item]) => !known.includes(key) && isSet(item))
    .map(([key]) => ({ field: `${field}.${key}`, message: "this field is unknown, and has no effect" }));
}

/** What is left out while the rest is reconciled. */
export function omissionsIn(spec: Spec, config: Mapping): Unsupported[] {
  const { shape } = specSchema;
  const metrics = spec.observability?.metrics;
  const notMade = (kinds: string): string => `${kinds} are not made, and those that exist are left alone`;
  const blocks = (["autoscaler", "ingress", "networkPolicy", "observability"] as const).flatMap((field) =>
    unknownKeys(`spec.${field}`, spec[field], Object.keys(shape[field].unwrap().shape)),
  );
  const metricsKeys = Object.keys(shape.observability.unwrap().shape.metrics.unwrap().shape);
  return [
    ...reported([
      [metrics?.enableMetrics, "spec.observability.metrics.enableMetrics", notMade("ServiceMonitors")],
      [spec.httpRoute?.enabled, "spec.httpRoute", notMade("HTTPRoutes")],
      [spec.ingress?.type === "route", "spec.ingress.type", notMade("OpenShift Routes")],
    ]),
    ...unknownKeys("spec", spec, Object.keys(shape)),
    ...blocks,
    ...unknownKeys("spec.observability.metrics", metrics, metricsKeys),
    ...unknownKeys("spec.config", config, SECTIONS),
    ...unknownKeys("spec.config.service", config.service, SERVICE_KEYS),
    ...Object.entries(mappingAt(config, "service", "pipelines")).flatMap(([name, pipeline]) =>
      unknownKeys(`spec.config.service.pipelines.${name}`, pipeline, PIPELINE_KEYS),
    ),
  ];
}
