import { InvalidArgumentError, Option } from "commander";
import { watch } from "../../runtime/index.ts";
import { httpSink } from "../../watcher/deliver/http-sink.ts";
import { readSinkBinding } from "../../watcher/deliver/sink-binding.ts";
import { clusterOptions, defineCommand, functionArgument, httpUrl, logOptions, nonEmpty } from "../flags.ts";
import {
  listenerFrom,
  listenOptions,
  metricsOption,
  type RuntimeFlags,
  replyTimeoutOption,
  runtimeFrom,
  scaleOptions,
  watcherFrom,
  watchOptions,
} from "../runtime-flags.ts";

interface Flags extends RuntimeFlags {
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
  const deliver = httpSink(flags.sink, readSinkBinding(process.env, flags.sinkTokenFile));
  const runtime = await runtimeFrom(sources, flags);
  const listens = flags.port !== undefined || flags.host !== undefined || process.env.PORT;
  await watch({
    ...runtime,
    deliver,
    watcher: watcherFrom(flags),
    listener: listens ? listenerFrom(flags) : undefined,
  });
});

/** The sink stays text, because a parsed URL would escape the braces. */
function sinkUrl(value: string): string {
  const example = value.replaceAll("{function}", "any");
  httpUrl(example);
  if (/[{}]/.test(example)) throw new InvalidArgumentError("The only placeholder is {function}.");
  return value;
}
