import { Argument, Option } from "commander";
import type { InvokeFlags } from "../../invoke/event.ts";
import {
  clusterOptions,
  defineCommand,
  dryRunOption,
  functionArgument,
  logOptions,
  namespaceOption,
  outputOption,
  setOption,
} from "../options.ts";

export const invokeCommand = defineCommand({
  name: "invoke",
  summary: "hand one event to a function, against a cluster or offline",
  description:
    "Run one pass of a function for an event, and print its writes, one a line, and then its reply event. " +
    "With --state it needs no cluster, and only plans. It exits with 1 if the reply is reconcile.failed.",
  arguments: [
    functionArgument("<FUNCTION>"),
    new Argument("<EVENT>", "a file with a structured CloudEvent, or several, as JSON or YAML; - is standard input"),
  ],
  options: [
    new Option("--state <FILE...>", "work offline: these manifests, or folders of them, are the cluster").conflicts([
      "kubeconfig",
      "context",
    ]),
    setOption(),
    dryRunOption(),
    namespaceOption("the namespace of events and manifests that name none"),
    outputOption(),
    ...clusterOptions(),
    ...logOptions(),
  ],
  examples: [
    "unmoor invoke cluster event.json --state cluster.yaml machines.yaml",
    "kubectl get queue,deploy -o yaml | unmoor invoke ./queue.ts event.json --state -",
    "unmoor invoke ./queue.ts event.json --dry-run",
  ],
}).action(async (source: string, eventFile: string, flags: InvokeFlags) => {
  const { invoke } = await import("../../invoke/event.ts");
  await invoke(source, eventFile, flags);
});
