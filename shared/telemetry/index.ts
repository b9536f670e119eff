/**
 * Metrics and traces. The host, the watcher and the client report to an `Instrument`, if they are given one.
 *
 * Start at instrument.ts. metrics.ts implements it for Prometheus and tracing.ts for OpenTelemetry. Those two are not
 * exported here: they are imported only when they are asked for, because their libraries are large.
 */
export * from "./instrument.ts";
export { otlpProtocol } from "./otlp.ts";
