import { valueAt } from "../../shared/json.ts";
import { combine, type Instrument } from "../../shared/telemetry/instrument.ts";
import { otlpProtocol } from "../../shared/telemetry/otlp.ts";
import { messageOf } from "../../shared/text.ts";
import type { Service } from "./watch.ts";

type Command = "run" | "serve" | "watch";

/** Does `work` with the metrics and the tracing that were asked for. Their libraries are loaded only then. */
export async function withTelemetry<S extends Service>(
  command: Command,
  service: S,
  work: (service: S) => Promise<void>,
): Promise<void> {
  const { client, flags } = service;
  const tracing = await openTracing(command, service);
  const metrics = flags.metricsPort === undefined ? undefined : await openMetrics(command, service, flags.metricsPort);
  const instrument = tracing && metrics ? combine(tracing, metrics) : (tracing ?? metrics);
  if (!instrument) return work(service);
  try {
    await work({ ...service, instrument, client: client.with({ onExchange: instrument.exchanged }) });
  } finally {
    await instrument.close();
  }
}

async function openTracing(command: Command, { log }: Service): Promise<Instrument | undefined> {
  const protocol = otlpProtocol(process.env, log);
  if (!protocol) return undefined;
  const { startTracing } = await import("../../shared/telemetry/tracing.ts");
  log.info("exporting traces", { protocol });
  return startTracing(protocol, `unmoor-${command}`, log);
}

async function openMetrics(command: Command, { functions, flags, log }: Service, port: number): Promise<Instrument> {
  const { host = "127.0.0.1" } = flags;
  const { createMetrics } = await import("../../shared/telemetry/metrics.ts");
  const metrics = createMetrics({ functions: functions.map(({ name }) => name), serves: command !== "watch" });
  const { createMetricsApp } = await import("../../shared/host/routes/metrics.ts");
  const { listen } = await import("../../shared/host/listen.ts");
  const listener = await listen(createMetricsApp(metrics, log), { host, port }).catch((cause: unknown) => {
    const taken = valueAt(cause, ["code"]) === "EADDRINUSE";
    const why = taken ? "it is in use; choose another with --metrics-port" : messageOf(cause);
    throw new Error(`cannot serve metrics on ${host} port ${port}: ${why}`, { cause });
  });
  log.info("serving metrics", { url: `${listener.url}/metrics` });
  return Object.assign(metrics, { close: listener.close });
}
