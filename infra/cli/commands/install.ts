import { Option } from "commander";
import type { InstallFlags } from "../installing.ts";
import {
  certDirOption,
  clusterOptions,
  defineCommand,
  dryRunOption,
  functionArgument,
  outputOption,
  webhookUrl,
} from "../options.ts";

export const installCommand = defineCommand({
  name: "install",
  summary: "add the functions' CRDs, the hold policy and webhooks to the current cluster",
  description:
    "Install the functions' CustomResourceDefinitions and the hold policy into the current cluster. " +
    "A definition that unmoor did not install is never changed. It points out other operators' webhooks that would " +
    "be in the way. Running it again is safe.",
  arguments: [functionArgument()],
  options: [
    new Option(
      "--webhook-url <URL>",
      "register the functions' admission hooks; the API server reaches run or serve at this https URL",
    ).argParser(webhookUrl),
    certDirOption("the webhook's tls.crt, tls.key and ca.crt, generated if absent (default: under ~/.local/state)"),
    dryRunOption(),
    outputOption(),
    ...clusterOptions(),
  ],
  examples: [
    "unmoor install cluster --dry-run",
    "unmoor install cluster ./queue.ts --context staging",
    "unmoor install ./queue.ts --webhook-url https://127.0.0.1:9443",
  ],
}).action(async (sources: string[], flags: InstallFlags) => {
  const { installAndReport } = await import("../installing.ts");
  await installAndReport(sources, flags);
});
