// Registers a function's webhooks, and points out other operators' webhooks that are in its way.
import { hasWebhook } from "../../shared/admission/index.ts";
import { pluralOf } from "../../shared/crd/index.ts";
import { mutationsOf } from "../../shared/definition/mutation.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { hasStatus, ignoreStatus } from "../../shared/kube/errors.ts";
import { kindKey, kindOf, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import type { InstallOptions, InstallResult } from "./install.ts";
import { INSTALLED_LABEL, NOT_OURS, put } from "./put.ts";
import { type FunctionKind, webhookAdvice } from "./takeover.ts";
import { CONFIGURATION_KINDS, configurationsOf, webhookRef } from "./webhook.ts";

export async function installWebhooks(
  client: KubeClient,
  { fn, plural }: FunctionKind,
  options: InstallOptions,
): Promise<InstallResult[]> {
  const { webhook, kubectl = "kubectl" } = options;
  if (!webhook) return [];
  const plurals = new Map<string, string>();
  for (const { kind } of mutationsOf(fn))
    plurals.set(kindKey(kind), (await client.resource(kind))?.plural ?? pluralOf(kind));
  const wanted = configurationsOf(fn, (kind) => plurals.get(kindKey(kind)) ?? plural, webhook);
  const results: InstallResult[] = [];
  for (const object of CONFIGURATION_KINDS.map((kind) => webhookRef(fn, kind))) {
    const manifest = wanted.find(({ kind }) => kind === object.kind);
    if (manifest) results.push((await put(client, manifest, fn.name, options)).result);
    else if (await isLeftOver(client, object)) {
      const warning = `${fn.name} no longer has a hook, but its webhook is still registered. To remove it, run:`;
      const commands = [`${kubectl} delete ${object.kind.toLowerCase()} ${object.name}`];
      results.push({ object, outcome: "skipped", reason: `${fn.name} has no hook for it`, warning, commands });
    }
  }
  if (results.length > 0 || hasWebhook(fn)) return results;
  return [{ object: webhookRef(fn), outcome: "skipped", reason: `${fn.name} has no admission hook` }];
}

/** An installer of a function that never mutated may have no right to look. */
function isLeftOver(client: KubeClient, configuration: ObjectRef): Promise<unknown> {
  return client.get(configuration, { metadataOnly: true }).catch(ignoreStatus(403));
}

export async function othersWebhooks(
  client: KubeClient,
  kinds: FunctionKind[],
  { kubectl = "kubectl" }: InstallOptions,
): Promise<InstallResult[]> {
  const results: InstallResult[] = [];
  for (const kind of CONFIGURATION_KINDS.toSorted()) {
    const any = { apiVersion: "admissionregistration.k8s.io/v1", kind, name: "*" };
    if (!(await client.resource(kindOf(any)))) continue;
    const configurations = await client.list(kindOf(any)).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      const warning = `other operators' webhooks may be in the way, but you may not list ${kind}s`;
      results.push({ object: any, outcome: "skipped", reason: "listing is forbidden", warning });
      return [];
    });
    for (const configuration of configurations.filter(({ metadata }) => !metadata.labels?.[INSTALLED_LABEL])) {
      const advice = webhookAdvice(configuration, kinds, kubectl);
      if (advice) results.push({ object: refTo(configuration), outcome: "kept", reason: NOT_OURS, ...advice });
    }
  }
  return results;
}
