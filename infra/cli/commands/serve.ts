import { serve, startWatchdog } from "../../runtime/index.ts";
import { clusterOptions, defineCommand, functionArgument, logOptions, setOption } from "../flags.ts";
import {
  busyOption,
  listenerFrom,
  listenOptions,
  metricsOption,
  type RuntimeFlags,
  runtimeFrom,
  webhookFrom,
  webhookOptions,
} from "../runtime-flags.ts";

const DEFAULT_PORT = 8080;

export const serveCommand = defineCommand({
  name: "serve",
  summary: "run functions only, behind HTTP",
  description:
    "Serve functions over HTTP, without a watcher. CloudEvents go to POST /, manual runs to " +
    "POST /reconcile/{function}/{namespace}/{name}, and probes to /healthz and /readyz.",
  arguments: [functionArgument()],
  options: [
    setOption(),
    ...listenOptions(`$PORT, then ${DEFAULT_PORT}`),
    ...webhookOptions(),
    ...clusterOptions(),
    busyOption(),
    metricsOption(),
    ...logOptions(),
  ],
  examples: [
    "unmoor serve cluster",
    "unmoor serve ./queue.ts --port 0 --context staging",
    "unmoor serve cluster --host 0.0.0.0 --allow-sender system:serviceaccount:unmoor:watcher",
  ],
}).action(async (sources: string[], flags: RuntimeFlags) => {
  const runtime = await runtimeFrom(sources, flags);
  startWatchdog(runtime.log, flags.maxBusySeconds);
  await serve({ ...runtime, listener: listenerFrom(flags, DEFAULT_PORT), webhook: webhookFrom(flags) });
});
