import type { Logger } from "../../log.ts";
import type { Metrics } from "../../telemetry/metrics.ts";
import { type App, createApp, route } from "./app.ts";

/** The app on the metrics port, which Prometheus scrapes. */
export function createMetricsApp(metrics: Metrics, log: Logger): App {
  const app = createApp({ log, ready: () => {} });
  const headers = { "content-type": metrics.contentType };
  route(app, "GET", "/metrics", async (context) => context.body(await metrics.render(), 200, headers));
  return app;
}
