import { resolve } from "node:path";
import { hasAdmissionHook } from "../../shared/admission/app.ts";
import { connect } from "../../shared/kube/client.ts";
import { describeRef } from "../../shared/kube/objects.ts";
import { printable } from "../../shared/text.ts";
import { type Certificates, ensureCertificates } from "../deploy/certificates.ts";
import { install } from "../deploy/install.ts";
import { defaultCertDir, hostOf, portOf, serviceOf } from "../deploy/webhook.ts";
import { loadFunctions } from "../loader/index.ts";
import { forShell } from "../shell.ts";
import { type ClusterFlags, DEFAULT_WEBHOOK_PORT, type OutputFlags } from "./options.ts";
import { printJson, printLines, printWarning } from "./output.ts";

export interface InstallFlags extends ClusterFlags, OutputFlags {
  dryRun?: boolean;
  webhookUrl?: URL;
  webhookCertDir?: string;
}

export async function installAndReport(sources: readonly string[], flags: InstallFlags): Promise<void> {
  const { dryRun = false, webhookUrl: url, webhookCertDir } = flags;
  if (webhookCertDir && !url) throw new Error("--webhook-cert-dir needs --webhook-url");
  const functions = await loadFunctions(sources);
  const client = await connect(flags);
  // First, so that a bad certificate stops the run before any write.
  const certificates =
    url && functions.some(hasAdmissionHook)
      ? await ensureCertificates(resolve(webhookCertDir ?? defaultCertDir(url)), hostOf(url), { dryRun })
      : undefined;
  const results = await install(client, functions, {
    dryRun,
    webhook: url && { url, authority: certificates?.authority },
    kubectl: forShell("kubectl", ...clusterWords(flags)),
  });
  const command = url && certificates && runCommand(sources, flags, url, certificates);

  const suffix = dryRun ? " (dry run)" : "";
  const say = (line: string): unknown => flags.output || printLines([line]);
  if (flags.output) {
    const webhook = certificates && { certDir: certificates.folder, certificates: certificates.outcome, command };
    printJson({ dryRun, results, webhook });
  }
  for (const { object, outcome, reason, warning, commands = [] } of results) {
    say(`${describeRef(object)} ${outcome}${reason ? `: ${reason}` : ""}${suffix}`);
    if (warning) printWarning(warning);
    for (const line of commands) process.stderr.write(`  ${printable(line)}\n`);
  }
  if (!certificates) return;
  say(`Certificates in ${certificates.folder} ${certificates.outcome}${suffix}`);
  if (certificates.warning) printWarning(certificates.warning);
  const refuses = functions.some((fn) => fn.validate) && !dryRun;
  say(refuses ? "Creates and spec changes are refused unless the webhook is served:" : "To serve the webhook:");
  say(`  ${command}`);
}

function clusterWords({ kubeconfig, context }: ClusterFlags): string[] {
  return [...(kubeconfig ? ["--kubeconfig", kubeconfig] : []), ...(context ? ["--context", context] : [])];
}

/** With only the flags that `run` cannot work out from the registration. */
function runCommand(sources: readonly string[], flags: InstallFlags, url: URL, { folder }: Certificates): string {
  const words = ["unmoor", "run", ...sources, ...clusterWords(flags)];
  const host = hostOf(url);
  if (host !== "127.0.0.1" && host !== "localhost") {
    words.push("--host", /^(127(\.\d+){3}|::1)$/.test(host) ? host : host.includes(":") ? "::" : "0.0.0.0");
  }
  if (flags.webhookCertDir || serviceOf(url)) {
    words.push("--webhook-cert-dir", folder);
    if (portOf(url) !== DEFAULT_WEBHOOK_PORT) words.push("--webhook-port", String(portOf(url)));
  }
  return forShell(...words);
}
