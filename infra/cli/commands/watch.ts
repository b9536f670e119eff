import { Option } from "commander";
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
  type WatchFlags,
  watchOptions,
} from "../options.ts";
import { stopSignal } from "../signals.ts";

export const watchCommand = defineCommand({
  name: "watch",
  summary: "run the watcher only, sending CloudEvents to a URL",
  description:
    "Watch the functions' kinds and send a CloudEvent to the sink for each object that needs a look, until " +
    "interrupted. With a port, it serves /healthz and /readyz, and takes replies from a broker at POST /.",
  arguments: [functionArgument()],
  options: [
    new Option("--sink <URL>", "where events go: unmoor serve, or a broker").argParser(httpUrl).makeOptionMandatory(),
    ...listenOptions("$PORT, then no listener"),
    ...clusterOptions(),
    ...watchOptions(),
    ...logOptions(),
  ],
  examples: [
    "unmoor watch cluster --sink http://127.0.0.1:8080",
    "unmoor watch ./queue.ts --sink http://127.0.0.1:8080 --port 8081",
  ],
}).action(async (sources: string[], flags: { sink: URL } & ClusterFlags & ListenFlags & WatchFlags & LogFlags) => {
  const log = loggerFor(flags);
  const stopping = stopSignal(log);
  const { loadFunctions } = await import("../load.ts");
  const { connect } = await import("../../../shared/kube/client.ts");
  const { watchAlone } = await import("../watching.ts");

  const functions = await loadFunctions(sources);
  await watchAlone({ functions, client: await connect(flags), flags, log, stopping }, flags.sink);
});
