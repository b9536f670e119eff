import { createFunctionApp, handleTrigger } from "../../shared/host/index.ts";
import { withListener } from "./listener.ts";
import type { ReplicaOptions } from "./options.ts";
import { WatcherReplica } from "./replica.ts";
import type { ServeOptions } from "./serve.ts";
import { withTelemetry } from "./telemetry.ts";
import { withWebhook } from "./webhook.ts";

export interface RunOptions extends ServeOptions {
  watcher: ReplicaOptions;
}

/** Runs the watcher and the functions in one process. Events reach the functions by a call instead of over HTTP. */
export function run({ listener, webhook, watcher, ...common }: RunOptions): Promise<void> {
  return withTelemetry("run", common, (options) => {
    const { functions, client, log, stopping, instrument } = options;
    const runtime = { reader: client, writer: client, log, instrument };
    const replica = new WatcherReplica(options, watcher, (leaderClient) => (trigger) => {
      return handleTrigger(functions, trigger, { ...runtime, reader: leaderClient, writer: leaderClient });
    });
    return withWebhook(options, webhook, () =>
      withListener(
        options,
        listener,
        (access) => createFunctionApp(functions, runtime, { ...access, stopping, ready: () => replica.ready() }),
        () => replica.run(),
      ),
    );
  });
}
