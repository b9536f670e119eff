import type { Logger } from "../../shared/log.ts";

export type OtlpProtocol = "http/protobuf" | "http/json";

/** How the OTEL_* variables ask for traces to be sent, if they do. Unlike tracing.ts, this loads no library. */
export function otlpProtocol(env: NodeJS.ProcessEnv, log: Logger): OtlpProtocol | undefined {
  const read = (name: string): string | undefined => env[`OTEL_${name}`]?.trim() || undefined;
  const setting = (name: string): string | undefined =>
    read(`EXPORTER_OTLP_TRACES_${name}`) ?? read(`EXPORTER_OTLP_${name}`);
  const exporters = read("TRACES_EXPORTER")?.split(/\s*,\s*/);
  const endpoint = setting("ENDPOINT");
  if (read("SDK_DISABLED")?.toLowerCase() === "true" || exporters?.includes("none")) return undefined;
  // A platform may set these for every Pod, so what cannot be done is reported and does not stop the start.
  const off = (reason: string): undefined => void log.warn("tracing is off", { reason });
  if (exporters && !exporters.includes("otlp"))
    return off(`OTEL_TRACES_EXPORTER is ${exporters}; only otlp is built in`);
  if (!exporters && !endpoint) return undefined;
  // The library would fall back on localhost.
  if (endpoint && !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint))) {
    return off("the OTLP endpoint must be a URL that starts with http:// or https://");
  }
  const protocol = setting("PROTOCOL") ?? "http/protobuf";
  if (protocol === "http/protobuf" || protocol === "http/json") return protocol;
  return off(`the OTLP protocol is ${protocol}; only http/protobuf and http/json are built in`);
}
