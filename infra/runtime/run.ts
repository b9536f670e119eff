import { handleTrigger } from "../../shared/host/dispatch.ts";
import { createFunctionApp } from "../../shared/host/routes/functions.ts";
import { type Service, watchUntilStopped } from "./watch.ts";

/** The watcher and the functions in this process, until it is stopped. Events skip HTTP, but nothing else. */
export function runTogether(service: Service): Promise<void> {
  const { functions, client, log, stopping, instrument } = service;
  const runtime = { reader: client, writer: client, log, instrument };
  return watchUntilStopped(
    service,
    (own) => (trigger) => handleTrigger(functions, trigger, { ...runtime, reader: own, writer: own }),
    (shift, defences) => createFunctionApp(functions, runtime, { ...defences, stopping, ready: () => shift.ready() }),
  );
}
