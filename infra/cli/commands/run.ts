import {
  type ClusterFlags,
  clusterOptions,
  defineCommand,
  functionArgument,
  type ListenFlags,
  type LogFlags,
  listenOptions,
  loggerFor,
  logOptions,
  type SettingFlags,
  setOption,
  type WatchFlags,
  type WebhookFlags,
  watchOptions,
  webhookOptions,
} from "../options.ts";
import { metricsOption, scaleOptions } from "../scale-options.ts";
import { stopSignal } from "../signals.ts";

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
    metricsOption(),
    ...logOptions(),
  ],
  examples: [
    "unmoor run cluster",
    "unmoor run cluster ./queue.ts --port 8080 --context staging",
    "unmoor run cluster --leader-elect -n fleet --metrics-port 9090",
  ],
}).action(
  async (
    sources: string[],
    flags: ClusterFlags & ListenFlags & WatchFlags & LogFlags & SettingFlags & WebhookFlags,
  ) => {
    const log = loggerFor(flags);
    const stopping = stopSignal(log);
    const { loadFunctions } = await import("../../loader/index.ts");
    const { connect } = await import("../../../shared/kube/client.ts");
    const { runTogether } = await import("../../runtime/run.ts");
    const { withTelemetry } = await import("../../runtime/telemetry.ts");
    const { withWebhook } = await import("../../runtime/webhook.ts");

    const functions = await loadFunctions(sources, flags.set);
    const service = { functions, client: await connect(flags), flags, log, stopping };
    await withTelemetry("run", service, (observed) => withWebhook(observed, () => runTogether(observed)));
  },
);
