import { InvalidArgumentError, Option } from "commander";
import {
  type ClusterFlags,
  clusterOptions,
  defineCommand,
  functionArgument,
  httpUrl,
  type ListenFlags,
  type LogFlags,
  listenOptions,
  loggerFor,
  logOptions,
  nonEmpty,
  replyTimeoutOption,
  type WatchFlags,
  watchOptions,
} from "../options.ts";
import { metricsOption, scaleOptions } from "../scale-options.ts";
import { stopSignal } from "../signals.ts";
import { keepHeapSmall } from "../tuning.ts";

interface Flags extends ClusterFlags, ListenFlags, WatchFlags, LogFlags {
  sink: string;
  sinkTokenFile?: string;
}

export const watchCommand = defineCommand({
  name: "watch",
  summary: "run the watcher only, sending CloudEvents to a URL",
  description:
    "Watch the functions' kinds and send a CloudEvent to the sink for each object that needs a look, until " +
    "interrupted. With a port, it serves /healthz and /readyz, and takes replies from a broker at POST /.",
  arguments: [functionArgument()],
  options: [
    new Option("--sink <URL>", "where events go: unmoor serve, or a broker; {function} stands for the function's name")
      .env("K_SINK")
      .argParser(sinkUrl)
      .makeOptionMandatory(),
    new Option(
      "--sink-token-file <FILE>",
      "the bearer token for the sink (default: /oidc/token, if it exists)",
    ).argParser(nonEmpty),
    ...listenOptions("$PORT, then no listener"),
    ...clusterOptions(),
    ...watchOptions(),
    replyTimeoutOption(),
    ...scaleOptions(),
    metricsOption(),
    ...logOptions(),
  ],
  examples: [
    "unmoor watch cluster --sink http://127.0.0.1:8080",
    "unmoor watch ./queue.ts --sink http://127.0.0.1:8080 --port 8081",
    "unmoor watch cluster solrcloud --sink 'http://{function}.unmoor.svc' --sink-token-file token",
  ],
}).action(async (sources: string[], flags: Flags) => {
  keepHeapSmall();
  const log = loggerFor(flags);
  const stopping = stopSignal(log);
  const { loadFunctions } = await import("../../loader/index.ts");
  const { connect } = await import("../../../shared/kube/client.ts");
  const { watchAlone } = await import("../../runtime/watch.ts");
  const { withTelemetry } = await import("../../runtime/telemetry.ts");
  const { readSinkBinding } = await import("../../watcher/deliver/sink-binding.ts");

  const binding = readSinkBinding(process.env, flags.sinkTokenFile);
  const functions = await loadFunctions(sources);
  const service = { functions, client: await connect(flags), flags, log, stopping };
  await withTelemetry("watch", service, (observed) => watchAlone(observed, flags.sink, binding));
});

/** It stays text, because a parsed URL would escape the braces. */
function sinkUrl(value: string): string {
  const example = value.replaceAll("{function}", "any");
  httpUrl(example);
  if (/[{}]/.test(example)) throw new InvalidArgumentError("The only placeholder is {function}.");
  return value;
}
