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
  type WatchFlags,
  watchOptions,
} from "../options.ts";
import { stopSignal } from "../signals.ts";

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
    ...logOptions(),
  ],
  examples: ["unmoor dev cluster", "unmoor dev ./queue.ts --port 8080", "unmoor dev ./queue.ts --kubeconfig kind.yaml"],
}).action(async (sources: string[], flags: ClusterFlags & ListenFlags & WatchFlags & LogFlags & SettingFlags) => {
  if (flags.context && !flags.kubeconfig) {
    throw new Error("--context needs --kubeconfig here, because dev never uses the current kubeconfig");
  }
  const log = loggerFor(flags);
  const stopping = stopSignal(log);
  const { develop } = await import("../../dev/index.ts");
  await develop(sources, { flags, log, stopping }).catch((error: unknown) => {
    // Interrupting the start-up makes the step under way fail, which is no news.
    if (!stopping.aborted) throw error;
  });
});
