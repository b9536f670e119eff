import { createFunctionApp } from "../../shared/host/index.ts";
import { whenAborted } from "./abort.ts";
import { withListener } from "./listener.ts";
import type { ListenerOptions, RuntimeOptions, WebhookOptions } from "./options.ts";
import { withTelemetry } from "./telemetry.ts";
import { withWebhook } from "./webhook.ts";

export interface ServeOptions extends RuntimeOptions {
  listener: ListenerOptions;
  webhook?: WebhookOptions;
}

/** Serves the functions over HTTP, without a watcher. */
export function serve({ listener, webhook, ...common }: ServeOptions): Promise<void> {
  return withTelemetry("serve", common, (options) => {
    const { functions, client, log, stopping, instrument } = options;
    const runtime = { reader: client, writer: client, log, instrument };
    return withWebhook(options, webhook, () =>
      withListener(
        options,
        listener,
        (access) => createFunctionApp(functions, runtime, { ...access, stopping }),
        () => whenAborted(stopping),
      ),
    );
  });
}
