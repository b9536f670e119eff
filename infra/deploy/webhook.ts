import { homedir } from "node:os";
import { join } from "node:path";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { valueAt } from "../../shared/json.ts";
import type { ClusterReader } from "../../shared/kube/client.ts";
import type { Manifest, ObjectRef } from "../../shared/kube/objects.ts";
import { CASCADE_USERS } from "./hold-rules.ts";

/** Removing a finalizer is an UPDATE too, so without this a dead webhook would leave deleted objects stuck. */
const CHANGES_SPEC =
  "oldObject == null || (!has(oldObject.metadata.deletionTimestamp) && object.?spec != oldObject.?spec)";
/** Nobody reads the warnings for a cascade's deletes, so those skip the webhook. */
const HAS_READER = `!(request.userInfo.username in ${JSON.stringify(CASCADE_USERS)})`;

export function webhookRef(fn: FunctionDefinition): ObjectRef {
  const apiVersion = "admissionregistration.k8s.io/v1";
  return { apiVersion, kind: "ValidatingWebhookConfiguration", name: `${fn.name}.unmoor.dev` };
}

export function webhookConfiguration(fn: FunctionDefinition, plural: string, url: URL, authority?: string): Manifest {
  const { apiVersion, kind, name } = webhookRef(fn);
  const path = `${url.pathname.replace(/\/+$/, "")}/validate/${fn.name}`;
  const service = serviceOf(url);
  const clientConfig = {
    ...(service ? { service: { ...service, port: portOf(url), path } } : { url: `${url.origin}${path}` }),
    caBundle: authority && Buffer.from(authority).toString("base64"),
  };
  const common = { clientConfig, admissionReviewVersions: ["v1"], sideEffects: "None", matchPolicy: "Equivalent" };
  const rule = { apiGroups: [fn.resource.group], apiVersions: fn.versions, resources: [plural] };
  const writes = {
    name: `validate.${name}`,
    ...common,
    rules: [{ ...rule, operations: ["CREATE", "UPDATE"] }],
    matchConditions: [{ name: "creates-or-changes-spec", expression: CHANGES_SPEC }],
    failurePolicy: "Fail",
    timeoutSeconds: 10,
  };
  const deletes = {
    name: `warn-on-delete.${name}`,
    ...common,
    rules: [{ ...rule, operations: ["DELETE"] }],
    matchConditions: [{ name: "not-a-cascade", expression: HAS_READER }],
    failurePolicy: "Ignore",
    timeoutSeconds: 2,
  };
  const webhooks = [fn.validate && writes, fn.warnOnDelete && deletes].filter(Boolean);
  return { apiVersion, kind, metadata: { name }, webhooks };
}

/** Undefined when there is no webhook, or when it is reached through a Service. */
export async function registeredUrl(client: ClusterReader, fn: FunctionDefinition): Promise<URL | undefined> {
  const [first] = (valueAt(await client.get(webhookRef(fn)), ["webhooks"]) ?? []) as unknown[];
  const url = valueAt(first, ["clientConfig", "url"]);
  return typeof url === "string" ? new URL(url) : undefined;
}

/** An API server cannot as a rule resolve the cluster's own names, so such a URL becomes a reference. */
export function serviceOf(url: URL): { name: string; namespace: string } | undefined {
  const [, name, namespace] = url.hostname.match(/^([^.]+)\.([^.]+)\.svc(\.cluster\.local)?$/) ?? [];
  return name && namespace ? { name, namespace } : undefined;
}

/** The name that the API server expects in the certificate. */
export function hostOf(url: URL): string {
  const service = serviceOf(url);
  return service ? `${service.name}.${service.namespace}.svc` : url.hostname.replace(/^\[|\]$/g, "");
}

export function portOf(url: URL): number {
  return Number(url.port || 443);
}

/** The folder is named after the address, so that `run` finds it from the registration alone. */
export function defaultCertDir(url: URL): string {
  const state = process.env.XDG_STATE_HOME || join(homedir(), ".local", "state");
  return join(state, "unmoor", "webhook", `${hostOf(url).replace(/[^\w.-]/g, "_")}-${portOf(url)}`);
}
