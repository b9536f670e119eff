import { run, startWatchdog } from "../../runtime/index.ts";
import { clusterOptions, defineCommand, functionArgument, logOptions, setOption } from "../flags.ts";
import {
  busyOption,
  listenerFrom,
  listenOptions,
  metricsOption,
  type RuntimeFlags,
  runtimeFrom,
  scaleOptions,
  watcherFrom,
  watchOptions,
  webhookFrom,
  webhookOptions,
} from "../runtime-flags.ts";

export const runCommand = defineCommand({
  name: "run",
  summary: "run the watcher and functions in one process",
  description:
    "Watch the current cluster and reconcile, in one process, until interrupted. It also listens as serve does. " +
    'Run "unmoor install" first.',
  arguments: [functionArgument()],
  options: [
    setOption(),
    ...listenOptions("$PORT, then 0"),
    ...webhookOptions(),
    ...clusterOptions(),
    ...watchOptions(),
    ...scaleOptions(),
    busyOption(),
    metricsOption(),
    ...logOptions(),
  ],
  examples: [
    "unmoor run cluster",
    "unmoor run cluster ./queue.ts --port 8080 --context staging",
    "unmoor run cluster --leader-elect -n fleet --metrics-port 9090",
  ],
}).action(async (sources: string[], flags: RuntimeFlags) => {
  const runtime = await runtimeFrom(sources, flags);
  startWatchdog(runtime.log, flags.maxBusySeconds);
  await run({ ...runtime, listener: listenerFrom(flags), webhook: webhookFrom(flags), watcher: watcherFrom(flags) });
});
