// Errors that nothing catches. They are logged with the object whose pass began the code that failed.
import { currentOrigin, StoppedError, trackOrigins } from "../../shared/host/index.ts";
import type { LogFields, Logger } from "../../shared/log.ts";
import { exitWithError } from "./program.ts";

/** One function's forgotten `await` must not take down the work on every other object. */
export function outliveRejections(log: Logger): void {
  process.on("unhandledRejection", (error) => report(log, "a promise that nothing waited for has failed", { error }));
}

/** Going on is safe, because all state is in the cluster and every pass has a deadline. */
export function outliveExceptions(log: Logger): void {
  trackOrigins();
  process.off("uncaughtException", exitWithError).on("uncaughtException", (error) => {
    const message = error instanceof StoppedError ? "stopping code that does not yield" : "an error was not caught";
    report(log, message, { error });
  });
  process.on("exit", (code) => currentOrigin() && report(log, "a function has ended the process", { code }));
}

function report(log: Logger, message: string, fields: LogFields): void {
  const origin = currentOrigin();
  (origin?.log ?? log).error(message, { ...origin?.fields, ...fields });
}
