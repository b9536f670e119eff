import { resolve } from "node:path";
import { forShell } from "../../../shared/shell.ts";
import { startWatchdog } from "../../runtime/index.ts";
import { clusterOptions, defineCommand, functionArgument, loggerFor, logOptions, setOption } from "../flags.ts";
import { printLines } from "../output.ts";
import {
  busyOption,
  DEFAULT_HOST,
  listenerFrom,
  listenOptions,
  type RuntimeFlags,
  watcherFrom,
  watchOptions,
} from "../runtime-flags.ts";
import { stopSignal } from "../signals.ts";
import { outliveExceptions } from "../stray-errors.ts";

export const devCommand = defineCommand({
  name: "dev",
  summary: "run functions on a throwaway local control plane",
  description:
    "Start a local control plane with a stand-in node, install the functions, and run them until interrupted. " +
    "It reloads a module when it, or a file that it imports, is saved. " +
    "It prints the kubeconfig to use, and removes everything at the end. It never uses $KUBECONFIG or ~/.kube/config.",
  arguments: [functionArgument()],
  options: [
    setOption(),
    ...listenOptions("$PORT, then 0"),
    ...clusterOptions("use this cluster, such as one from kind, instead of a local control plane and its stand-ins"),
    ...watchOptions(),
    busyOption(),
    ...logOptions(),
  ],
  examples: ["unmoor dev cluster", "unmoor dev ./queue.ts --port 8080", "unmoor dev ./queue.ts --kubeconfig kind.yaml"],
}).action(async (sources: string[], flags: RuntimeFlags) => {
  const { kubeconfig, context, set: settings, host = DEFAULT_HOST } = flags;
  if (context && !kubeconfig) {
    throw new Error("--context needs --kubeconfig here, because dev never uses the current kubeconfig");
  }
  const log = loggerFor(flags);
  const stopping = stopSignal(log);
  outliveExceptions(log);
  startWatchdog(log, flags.maxBusySeconds);
  const { develop } = await import("../../dev/index.ts");
  await develop({
    sources,
    settings,
    cluster: kubeconfig ? { kubeconfig, context } : undefined,
    runtime: { log, stopping, host, listener: listenerFrom(flags), watcher: watcherFrom(flags) },
    onReady: (file) => printLines([`export KUBECONFIG=${forShell(resolve(file))}`]),
  }).catch((error: unknown) => {
    // An interruption during start-up makes the step under way fail, and that is not worth reporting.
    if (!stopping.aborted) throw error;
  });
});
