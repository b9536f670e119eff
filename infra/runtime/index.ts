// This folder runs unmoor as a long-lived process, in one of three ways. Start with any of them:
//
//   serve.ts  runs the functions behind HTTP
//   watch.ts  runs the watcher, which sends its events to a URL
//   run.ts    runs both in one process
//
// Each takes the options in options.ts and resolves after it has been stopped. The other files are the parts that they
// share. Nothing here reads a flag, although an error may name the flag that cures it.
export type { ListenerOptions, ReplicaOptions, RuntimeOptions, WebhookOptions } from "./options.ts";
export { type RunOptions, run } from "./run.ts";
export { serve } from "./serve.ts";
export { watch } from "./watch.ts";
export { DEFAULT_BUSY_SECONDS, startWatchdog } from "./watchdog.ts";
export { DEFAULT_WEBHOOK_PORT } from "./webhook.ts";
