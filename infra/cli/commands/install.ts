import { describeRef } from "../../../shared/kube/objects.ts";
import {
  type ClusterFlags,
  clusterOptions,
  defineCommand,
  dryRunOption,
  functionArgument,
  type OutputFlags,
  outputOption,
} from "../options.ts";
import { printJson, printLines, printWarning } from "../output.ts";

export const installCommand = defineCommand({
  name: "install",
  summary: "add the functions' CRDs and the hold policy to the current cluster",
  description:
    "Install the functions' CustomResourceDefinitions and the hold policy into the current cluster. " +
    "A definition that unmoor did not install is never changed. Running it again is safe.",
  arguments: [functionArgument()],
  options: [dryRunOption(), outputOption(), ...clusterOptions()],
  examples: ["unmoor install cluster --dry-run", "unmoor install cluster ./queue.ts --context staging"],
}).action(async (sources: string[], flags: ClusterFlags & OutputFlags & { dryRun?: boolean }) => {
  const { loadFunctions } = await import("../load.ts");
  const { connect } = await import("../../../shared/kube/client.ts");
  const { install } = await import("../../deploy/install.ts");

  const { dryRun = false } = flags;
  const functions = await loadFunctions(sources);
  const results = await install(await connect(flags), functions, { dryRun });
  if (flags.output) printJson({ dryRun, results });
  for (const { object, outcome, reason, warning } of results) {
    const line = `${describeRef(object)} ${outcome}${reason ? `: ${reason}` : ""}${dryRun ? " (dry run)" : ""}`;
    if (!flags.output) printLines([line]);
    if (warning) printWarning(warning);
  }
});
