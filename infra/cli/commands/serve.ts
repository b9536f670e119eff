import type { Service } from "../../runtime/watch.ts";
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
  type WebhookFlags,
  webhookOptions,
} from "../options.ts";
import { metricsOption } from "../scale-options.ts";
import { stopSignal, whenAborted } from "../signals.ts";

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
    metricsOption(),
    ...logOptions(),
  ],
  examples: [
    "unmoor serve cluster",
    "unmoor serve ./queue.ts --port 0 --context staging",
    "unmoor serve cluster --host 0.0.0.0 --allow-sender system:serviceaccount:unmoor:watcher",
  ],
}).action(async (sources: string[], flags: ClusterFlags & ListenFlags & LogFlags & SettingFlags & WebhookFlags) => {
  const log = loggerFor(flags);
  const stopping = stopSignal(log);
  const { loadFunctions } = await import("../../loader/index.ts");
  const { connect } = await import("../../../shared/kube/client.ts");
  const { prefetch } = await import("../prefetch.ts");
  const { withTelemetry } = await import("../../runtime/telemetry.ts");

  const functions = await loadFunctions(sources, flags.set);
  const service: Service & { flags: WebhookFlags } = { functions, client: await connect(flags), flags, log, stopping };
  await withTelemetry("serve", service, async (observed) => {
    const { client, instrument } = observed;
    await prefetch(client, functions);
    // Loaded while the API server does its part of the handshakes.
    const { createFunctionApp } = await import("../../../shared/host/routes/functions.ts");
    const { openListener } = await import("../../runtime/listener.ts");
    const { withWebhook } = await import("../../runtime/webhook.ts");

    const runtime = { reader: client, writer: client, log, instrument };
    await withWebhook(observed, async () => {
      const listener = await openListener(
        observed,
        (defences) => createFunctionApp(functions, runtime, { ...defences, stopping }),
        DEFAULT_PORT,
      );
      await whenAborted(stopping);
      await listener.close();
    });
  });
});
