import { builtInFunctions } from "../../../functions/index.ts";
import { connect } from "../../../shared/kube/client.ts";
import { loadFunctions } from "../../loader/index.ts";
import type { DialogueFlags } from "../dialogue.ts";
import { type ClusterFlags, clusterOptions, defineCommand, functionArgument } from "../flags.ts";
import { consentOptions } from "./release.ts";

export const uninstallCommand = defineCommand({
  name: "uninstall",
  summary: "release everything of some functions, and remove the hold policy",
  description:
    "Retire functions: release all their objects in all namespaces, then remove their webhook configurations and, " +
    "unless other functions hold objects, the hold policy. Stop unmoor first. CustomResourceDefinitions and your " +
    "objects stay. A function whose module is lost can be given by its name.",
  arguments: [functionArgument()],
  options: [...consentOptions(), ...clusterOptions()],
  examples: ["unmoor uninstall cluster --dry-run", "unmoor uninstall cluster ./queue.ts --yes --context staging"],
}).action(async (sources: string[], flags: ClusterFlags & DialogueFlags) => {
  const { prepareUninstall } = await import("../../release/index.ts");
  const { conduct } = await import("../dialogue.ts");

  const names = sources.filter((source) => /^[a-z][a-z0-9-]*$/.test(source) && !builtInFunctions.has(source));
  const functions = await loadFunctions(sources.filter((source) => !names.includes(source)));
  await conduct(await prepareUninstall(await connect(flags), [...functions, ...names]), flags);
});
