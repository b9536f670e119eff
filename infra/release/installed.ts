import { kinds } from "../../shared/definition/kinds.ts";
import { type KubeObject, refTo } from "../../shared/kube/objects.ts";
import { summarize } from "../../shared/text.ts";
import { holdPolicy } from "../deploy/hold-policy.ts";
import { INSTALLED_LABEL } from "../deploy/put.ts";
import { type Gap, guardsOn, isOfFunction, known, type Snapshot } from "../inspect/index.ts";
import type { Installed } from "./operation.ts";
import { describeGaps } from "./search.ts";

const ADMISSION = "admissionregistration.k8s.io";

/** The functions' webhook configurations, then the admission policies, each after its bindings. */
export function findInstalled(snapshot: Snapshot, gaps: Gap[], names: readonly string[]): Installed[] {
  const webhooks = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]
    .flatMap((kind) => snapshot.listed({ group: ADMISSION, kind }))
    .filter((object) => names.some((name) => name === installedFor(object)));
  const policy = holdPolicy().flatMap((manifest) => known(snapshot.get(refTo(manifest))) ?? []);
  const reason = policy.some((object) => !installedFor(object))
    ? "unmoor did not install it"
    : whyNeeded(snapshot, gaps, names);
  return [
    ...webhooks.map((object) => ({ object: refTo(object) })),
    ...policy.toReversed().map((object) => ({ object: refTo(object), kept: reason })),
  ];
}

/** A function that holds nothing today may need the policy tomorrow. */
export function policyWarnings(installed: Installed[], snapshot: Snapshot, names: readonly string[]): string[] {
  const goes = installed.some(({ object, kept }) => object.kind === "ValidatingAdmissionPolicy" && !kept);
  const others = snapshot
    .listed(kinds.CustomResourceDefinition)
    .flatMap((crd) => installedFor(crd) ?? [])
    .filter((name) => !names.includes(name));
  if (!goes || others.length === 0) return [];
  return [
    `the hold policy is shared: run "unmoor install" again for whichever of these is in use: ${summarize([...new Set(others)])}`,
  ];
}

export function installedFor({ metadata }: KubeObject): string | undefined {
  return metadata.labels?.[INSTALLED_LABEL];
}

function whyNeeded(snapshot: Snapshot, gaps: Gap[], names: readonly string[]): string | undefined {
  const holders = [...snapshot.objects.values()]
    .flatMap((object) => guardsOn(snapshot, object))
    .filter(({ hold, ordered, marker }) => (hold || ordered) && !names.some((name) => isOfFunction(marker, name)))
    .map(({ marker }) => marker.function);
  if (holders.length > 0) return `other functions still hold objects: ${summarize([...new Set(holders)].sort())}`;
  if (gaps.length === 0) return undefined;
  return `other functions may hold objects that cannot be listed: ${describeGaps(gaps)}`;
}
