// Checks what a function's CRD would change, and then installs it.
import { generateCrd } from "../../shared/crd/index.ts";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { hasConversion, needsConversion } from "../../shared/definition/versions.ts";
import { valueAt } from "../../shared/json.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { isUnknownPath } from "../../shared/kube/errors.ts";
import { type KubeObject, type Manifest, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import { messageOf } from "../../shared/text.ts";
import { poll } from "../poll.ts";
import { canConvert, withConversion, withConversionOf } from "./conversion.ts";
import type { InstallOptions, InstallResult } from "./install.ts";
import { put, whyNotOurs } from "./put.ts";
import { forgetManagers, retiredVersions } from "./retired-versions.ts";
import { checkSchemaChange } from "./schema-change.ts";
import { conversionAdvice, handOverAdvice } from "./takeover.ts";

const TIMEOUT_MS = 60_000;

interface PlannedCrd {
  fn: FunctionDefinition;
  crd: Manifest;
  /** What stored objects lose by it. */
  loss?: string;
  /** The API versions that it takes away. */
  retired?: string[];
}

export async function planCrd(
  client: KubeClient,
  fn: FunctionDefinition,
  { webhook, allowPruning }: InstallOptions,
): Promise<PlannedCrd> {
  const plain = generateCrd(fn);
  const live = fn.resource.group.includes(".") ? await client.get(refTo(plain)) : undefined;
  if (live && whyNotOurs(live, fn.name)) return { fn, crd: plain };
  const converted =
    webhook || !hasConversion(fn) ? withConversion(plain, fn, webhook) : withConversionOf(plain, fn, live);
  if (!converted && needsConversion(fn))
    throw new Error(`${fn.name} converts between versions, which takes the webhook: give install --webhook-url`);
  const crd = converted ?? plain;
  const loss = live && (await checkSchemaChange(client, live, crd));
  if (loss && !allowPruning) throw new Error(`${loss}. Keep them in the schema, or give install --allow-pruning`);
  return { fn, crd, loss, retired: retiredVersions(live, crd) };
}

export async function changeCrd(
  client: KubeClient,
  planned: PlannedCrd,
  options: InstallOptions,
): Promise<InstallResult> {
  const { fn, crd, loss, retired = [] } = planned;
  const result = await installCrd(client, fn, crd, options);
  const warnings = [result.warning, loss];
  if (retired.length > 0 && result.outcome === "updated" && !options.dryRun) {
    await forgetManagers(client, fn, retired).catch((error: unknown) => {
      warnings.push(`an apply may fail on objects that were written in ${retired.join(", ")}: ${messageOf(error)}`);
    });
  }
  return warnings.some(Boolean) ? { ...result, warning: warnings.filter(Boolean).join("; ") } : result;
}

async function installCrd(
  client: KubeClient,
  fn: FunctionDefinition,
  crd: Manifest,
  options: InstallOptions,
): Promise<InstallResult> {
  const { group, kind } = fn.resource;
  const object = refTo(crd);
  const served = await client.resource({ group, kind });
  if (served && !(await client.get(object, { metadataOnly: true }))) {
    const builtIn = `${served.plural}.${group}` !== object.name || !group.includes(".") || /\.k8s\.io$/.test(group);
    if (builtIn) return { object, outcome: "kept", reason: `the cluster already serves ${kind} as ${served.plural}` };
  }
  const { result, live } = await put(client, crd, fn.name, options);
  if (result.outcome === "kept") {
    const { webhook, kubectl = "kubectl" } = options;
    const advice = canConvert(fn, live)
      ? handOverAdvice(live, fn, kubectl, webhook)
      : conversionAdvice(live, fn, kubectl);
    return { ...result, ...(versionWarning(fn, live) ?? advice) };
  }
  if (options.dryRun) return result;
  if (!(await poll(() => isEstablished(client, fn, object), { timeoutMs: TIMEOUT_MS }))) {
    throw new Error(`CustomResourceDefinition ${object.name} was not established within ${TIMEOUT_MS / 1000} s`);
  }
  return result;
}

function versionWarning(fn: FunctionDefinition, crd: KubeObject): Pick<InstallResult, "warning"> | undefined {
  const versions = valueAt(crd, ["spec", "versions"]) as { name: string; served: boolean }[];
  const served = versions.filter((version) => version.served).map(({ name }) => name);
  if (served.some((name) => fn.versions.includes(name))) return undefined;
  const offer = served.join(", ") || "no version";
  return { warning: `${crd.metadata.name} serves ${offer}, but ${fn.name} needs ${fn.versions.join(" or ")}` };
}

async function isEstablished(client: KubeClient, fn: FunctionDefinition, crd: ObjectRef): Promise<boolean> {
  const conditions = (valueAt(await client.get(crd), ["status", "conditions"]) ?? []) as Record<string, string>[];
  const clash = conditions.find(({ type, status }) => type === "NamesAccepted" && status === "False");
  if (clash) throw new Error(`the names of CustomResourceDefinition ${crd.name} were refused: ${clash.message}`);
  if (!conditions.some(({ type, status }) => type === "Established" && status === "True")) return false;
  // Discovery follows a moment later, and clients go by that.
  const { group, kind, otherVersions = {} } = fn.resource;
  const found = await Promise.all(
    [undefined, ...fn.versions, ...Object.keys(otherVersions)].map((version) =>
      client.resource({ group, version, kind }),
    ),
  ).catch((error: unknown) => {
    // A new group may be listed before its own path answers.
    if (!isUnknownPath(error)) throw error;
  });
  return found?.every(Boolean) ?? false;
}
