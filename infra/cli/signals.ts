import { constants } from "node:os";
import type { Logger } from "../../shared/log.ts";
import { outliveRejections } from "./stray-errors.ts";

// Under npm or npx one Ctrl-C arrives twice: from the terminal, and again as npm passes it on.
const REPEAT_MS = 250;
/** A pass ends sooner, unless it runs a long cleanup. */
const SHUTDOWN_SECONDS = 120;

/** The result is aborted by the first SIGINT, SIGTERM or SIGHUP. A second one ends the process at once. */
export function stopSignal(log: Logger): AbortSignal {
  const controller = new AbortController();
  let firstAt = 0;
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, () => {
      if (controller.signal.aborted) {
        if (signal !== "SIGINT" || performance.now() - firstAt > REPEAT_MS)
          process.exit(128 + constants.signals[signal]);
        return;
      }
      firstAt = performance.now();
      log.info("shutting down", { signal });
      controller.abort();
      setTimeout(() => {
        log.error("exiting with work unfinished", { afterSeconds: SHUTDOWN_SECONDS });
        process.exit(1);
      }, SHUTDOWN_SECONDS * 1000).unref();
    });
  }
  outliveRejections(log);
  return controller.signal;
}
