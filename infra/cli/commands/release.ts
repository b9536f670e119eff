import { Argument, Option } from "commander";
import { builtInFunctions } from "../../../functions/index.ts";
import { connect } from "../../../shared/kube/client.ts";
import { loadFunctions } from "../../loader/index.ts";
import type { DialogueFlags } from "../dialogue.ts";
import {
  type ClusterFlags,
  clusterOptions,
  defineCommand,
  dryRunOption,
  namespaceOption,
  outputOption,
} from "../flags.ts";

export function consentOptions(): Option[] {
  return [new Option("-y, --yes", "do not ask"), dryRunOption(), outputOption()];
}

export const releaseCommand = defineCommand({
  name: "release",
  summary: "take unmoor's finalizers and holds off one object",
  description:
    "Give up an object's teardown. Show what that leaves behind, ask, and remove unmoor's finalizer and the holds " +
    "and finalizers that the object has on others. None of your objects is deleted and no other finalizer is touched.",
  arguments: [
    new Argument("<KIND/NAME...>", "one object, as kubectl takes it: a parent, or one that is held or needed"),
  ],
  options: [
    namespaceOption("the object's namespace (default: the context's)"),
    ...consentOptions(),
    ...clusterOptions(),
  ],
  examples: ["unmoor release cluster/prod -n fleet --dry-run", "unmoor release secret/credentials -n shop --yes"],
}).action(async (words: string[], flags: ClusterFlags & DialogueFlags & { namespace?: string }) => {
  const { resolveObject } = await import("../../inspect/resolve.ts");
  const { prepareRelease } = await import("../../release/index.ts");
  const { conduct } = await import("../dialogue.ts");

  const client = await connect(flags);
  const target = await resolveObject(client, words, flags.namespace);
  await conduct(await prepareRelease(client, target, await loadFunctions([...builtInFunctions.keys()])), flags);
});
