import { handleTrigger } from "../../shared/host/dispatch.ts";
import { createFunctionApp } from "../../shared/host/function-app.ts";
import { bothReady, type Service, watchUntilStopped } from "./watching.ts";

/** The watcher and the functions in this process, until it is stopped. Events skip HTTP, but nothing else. */
export function runTogether(service: Service): Promise<void> {
  const { functions, client, log, stopping } = service;
  const runtime = { reader: client, writer: client, log };
  return watchUntilStopped(
    service,
    (trigger) => handleTrigger(functions, trigger, runtime),
    (watcher, defences) =>
      createFunctionApp(functions, runtime, { ...defences, stopping, ready: () => bothReady(client, watcher) }),
  );
}
