import { resolve } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { hasWebhook } from "../../shared/admission/index.ts";
import { pluralOf, withCompanions } from "../../shared/crd/index.ts";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { kindOf, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import { poll } from "../poll.ts";
import { type Certificates, ensureCertificates } from "./certificates.ts";
import { addedCascadeUsers, holdPolicy, holdPolicyWarning, isHoldPolicyInForce, NO_POLICY_API } from "./hold-policy.ts";
import { POLICY_LOAD_MS, proveHold } from "./hold-proof.ts";
import { changeCrd, planCrd } from "./install-crds.ts";
import { installWebhooks, othersWebhooks } from "./install-webhooks.ts";
import { put } from "./put.ts";
import type { FunctionKind } from "./takeover.ts";
import { defaultCertDir, hostOf, type WebhookAddress } from "./webhook.ts";

export interface InstallResult {
  object: ObjectRef;
  /** `kept` is somebody else's object, left as it is. `skipped` is one that the cluster cannot take. */
  outcome: "created" | "updated" | "unchanged" | "kept" | "skipped";
  reason?: string;
  /** Something that will not work as the user expects. */
  warning?: string;
  /** What the warning asks the user to run. */
  commands?: string[];
}

export interface InstallOptions {
  /** The API server checks each write, and stores none. */
  dryRun?: boolean;
  /** Without it, webhooks stay as they are. */
  webhook?: WebhookAddress;
  /** The start of each command in the results: `kubectl` and the flags that select the cluster. */
  kubectl?: string;
  /** Changes a schema even if that drops fields which stored objects have. */
  allowPruning?: boolean;
  /** Further usernames that the cascades run under. */
  cascadeUsers?: readonly string[];
  /** Drops the names that were added earlier. Otherwise they stay. */
  resetCascadeUsers?: boolean;
  /** Tries the hold policy on the garbage collector, in the client's namespace. */
  proveHold?: boolean;
}

const TIMEOUT_MS = 60_000;

/** Installs the functions' CRDs, the hold policy and webhooks, and returns when the first two are in effect. */
export async function install(
  client: KubeClient,
  functions: readonly FunctionDefinition[],
  options: InstallOptions = {},
): Promise<InstallResult[]> {
  // All are made and checked first, so that a fault in one stops the run before any write.
  const crds = await Promise.all(functions.flatMap(withCompanions).map((fn) => planCrd(client, fn, options)));
  const results: InstallResult[] = [];
  for (const planned of crds) results.push(await changeCrd(client, planned, options));
  const kinds: FunctionKind[] = [];
  for (const fn of functions) {
    const { group, kind } = fn.resource;
    kinds.push({ fn, plural: (await client.resource({ group, kind }))?.plural ?? pluralOf(fn.resource) });
  }
  const webhooks: InstallResult[] = [];
  for (const kind of kinds) webhooks.push(...(await installWebhooks(client, kind, options)));
  // This comes last, so that while a new policy is awaited the API server loads the webhooks too.
  results.push(...(await installHoldPolicy(client, options)));
  return [...results, ...webhooks, ...(await othersWebhooks(client, kinds, options))];
}

/** Like `install`, but first makes or checks the webhook's certificates, so that a bad one stops it before any write. */
export async function installWithCertificates(
  client: KubeClient,
  functions: readonly FunctionDefinition[],
  { webhook, ...options }: Omit<InstallOptions, "webhook"> & { webhook?: { url: URL; certDir?: string } },
): Promise<{ results: InstallResult[]; certificates?: Certificates }> {
  if (!webhook) return { results: await install(client, functions, options) };
  const { url, certDir = defaultCertDir(url) } = webhook;
  const certificates = functions.some(hasWebhook)
    ? await ensureCertificates(resolve(certDir), hostOf(url), { dryRun: options.dryRun })
    : undefined;
  const authority = certificates?.authority;
  return { results: await install(client, functions, { ...options, webhook: { url, authority } }), certificates };
}

async function installHoldPolicy(client: KubeClient, options: InstallOptions): Promise<InstallResult[]> {
  for (const object of holdPolicy().map(refTo)) {
    if (await client.resource(kindOf(object))) continue;
    return [{ object, outcome: "skipped", reason: "the kind is not served", warning: NO_POLICY_API }];
  }
  const earlier = options.resetCascadeUsers ? [] : await addedCascadeUsers(client);
  const results: InstallResult[] = [];
  for (const manifest of holdPolicy([...earlier, ...(options.cascadeUsers ?? [])])) {
    results.push((await put(client, manifest, "unmoor", options)).result);
  }
  const last = results.at(-1);
  if (!last || options.dryRun) return results;
  const isSettled = async (): Promise<boolean> => {
    const inForce = await isHoldPolicyInForce(client);
    if (inForce === undefined) await delay(POLICY_LOAD_MS);
    return inForce !== false;
  };
  const hasWritten = results.some(({ outcome }) => outcome === "created" || outcome === "updated");
  // The probe speaks for the other objects only if its own binding is new too.
  if (hasWritten && last.outcome === "unchanged") await delay(POLICY_LOAD_MS);
  if (hasWritten && !(await poll(isSettled, { timeoutMs: TIMEOUT_MS }))) {
    last.warning = "cascades are not paced: the API server stored the hold policy but does not apply it";
  } else if (options.proveHold) {
    last.warning = (await holdPolicyWarning(client)) ?? (await proveHold(client, client.namespace));
  }
  return results;
}
