import { generateCrd, withCompanions } from "../../../shared/crd/index.ts";
import type { FunctionDefinition } from "../../../shared/definition/function.ts";
import { mutationReads, mutationsOf } from "../../../shared/definition/mutation.ts";
import { hasConversion } from "../../../shared/definition/versions.ts";
import { kindKey, type Manifest } from "../../../shared/kube/objects.ts";
import { withConversion } from "../conversion.ts";
import { holdPolicy } from "../hold-policy.ts";
import { INSTALLED_LABEL } from "../put.ts";
import { roles, serviceAccount } from "./accounts.ts";
import { admissionParts, registrationIn } from "./admission.ts";
import { knativeParts } from "./knative.ts";
import { kubernetesParts, singleParts } from "./kubernetes.ts";
import { type DeploymentPlan, labelsOf, SINGLE, WATCHER } from "./plan.ts";
import { createNamer, isBuiltInKind, type Namer } from "./plurals.ts";
import { hostGrants, kindsOf, leaseGrants, TOKEN_REVIEWS, watcherGrants } from "./rights.ts";
import { fromNamespaces, networkPolicy } from "./workloads.ts";

export interface Generated {
  /** They are in an order in which one `kubectl apply` can create them. */
  manifests: Manifest[];
  warnings: string[];
}

/** Client-side apply keeps a copy of the object in an annotation, and annotations may total 256 KiB. */
const MAX_APPLIED_BYTES = 250 * 1024;

const PARTS = { knative: knativeParts, kubernetes: kubernetesParts, single: singleParts };

/** A whole deployment. It depends on `plan` alone. */
export function generateManifests(plan: DeploymentPlan): Generated {
  const functions = plan.functions.map(({ fn }) => fn);
  const name = createNamer(functions, plan.plurals);
  const watched = plan.functions.flatMap(({ fn, derived }) => [fn, ...derived]);
  const verifiesReplies = plan.target === "knative" && plan.senders.length > 0;
  const accounts = plan.target === "single" ? [SINGLE] : [...functions.map((fn) => fn.name), WATCHER];
  const manifests = [
    namespaceOf(plan),
    ...crdsOf(plan),
    ...holdPolicyOf(plan.cascadeUsers),
    ...accounts.map((part) => serviceAccount(plan, part)),
    ...plan.functions.flatMap(({ fn, derived }) => roles(plan, fn.name, hostGrants([fn, ...derived], name))),
    ...roles(
      plan,
      WATCHER,
      [...watcherGrants(watched, name), ...(verifiesReplies ? [TOKEN_REVIEWS] : [])],
      leaseGrants(WATCHER),
    ),
    networkPolicy(plan, undefined, fromNamespaces(plan.allowedNamespaces)),
    ...PARTS[plan.target](plan),
    ...(plan.webhook ? admissionParts(plan, plan.webhook, name) : []),
  ];
  const warnings = [
    ...guesses(plan, name),
    ...manifests
      .filter((manifest) => Buffer.byteLength(JSON.stringify(manifest)) > MAX_APPLIED_BYTES)
      .map(({ kind, metadata }) => `${kind} ${metadata.name} is so large that it takes "kubectl apply --server-side"`),
  ];
  // This drops what is undefined.
  return { manifests: JSON.parse(JSON.stringify(manifests)), warnings };
}

function namespaceOf({ namespace, target }: DeploymentPlan): Manifest {
  const labels = {
    ...labelsOf(),
    // Our containers meet "restricted". Knative's sidecar may lack a seccomp profile, and then no Pod would start.
    "pod-security.kubernetes.io/enforce": target === "knative" ? "baseline" : "restricted",
    "pod-security.kubernetes.io/warn": "restricted",
  };
  return { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } };
}

/** A built-in function's CRDs are included only on request, since they would replace another project's schema. */
export function crdsOf(plan: Pick<DeploymentPlan, "functions"> & Partial<DeploymentPlan>): Manifest[] {
  const { functions, crds } = plan;
  const all = functions
    .filter(({ fn, builtIn }) => crds ?? (!builtIn || fn.resource.group === "unmoor.dev"))
    .flatMap(({ fn }) => withCompanions(fn))
    .filter(({ resource }) => resource.group.includes(".") && !isBuiltInKind(resource))
    .map((fn) => crdOf(fn, plan));
  // Of two functions for one kind the first gives the CRD, as with `install`.
  return all.filter((crd) => crd === all.find(({ metadata }) => metadata.name === crd.metadata.name));
}

function crdOf(fn: FunctionDefinition, { namespace, webhook }: Partial<DeploymentPlan>): Manifest {
  const crd = installedFor(fn.name, generateCrd(fn));
  if (!namespace || !webhook || !hasConversion(fn)) return crd;
  const { address, annotations } = registrationIn(namespace, webhook.tls);
  return withConversion({ ...crd, metadata: { ...crd.metadata, annotations } }, fn, address);
}

export function holdPolicyOf(cascadeUsers: readonly string[]): Manifest[] {
  return holdPolicy(cascadeUsers).map((manifest) => installedFor("unmoor", manifest));
}

/** `uninstall` goes by this label. */
function installedFor(owner: string, manifest: Manifest): Manifest {
  return { ...manifest, metadata: { ...manifest.metadata, labels: { [INSTALLED_LABEL]: owner } } };
}

/** Warns of plurals that were guessed. The built-in functions' kinds need no warning, as theirs are all regular. */
function guesses({ functions }: DeploymentPlan, name: Namer): string[] {
  const guessed = functions
    .flatMap(({ fn, builtIn, derived }) => (builtIn ? derived : [fn, ...derived]))
    .flatMap((fn) => [...kindsOf(fn), ...mutationsOf(fn).map(({ kind }) => kind), ...mutationReads([fn])])
    .filter((kind) => name(kind).guessed)
    .map((kind) => `${kindKey(kind)}=${name(kind).plural}`);
  if (guessed.length === 0) return [];
  return [`these plurals are guesses; confirm or correct each with --plural: ${[...new Set(guessed)].join(", ")}`];
}
