import { hasWebhook } from "../../../shared/admission/index.ts";
import type { Manifest } from "../../../shared/kube/objects.ts";
import { INSTALLED_LABEL } from "../put.ts";
import { configurationsOf, type WebhookAddress } from "../webhook.ts";
import { roles, serviceAccount } from "./accounts.ts";
import { type DeploymentPlan, labelsOf, objectOf, WEBHOOK, type WebhookTls } from "./plan.ts";
import type { Namer } from "./plurals.ts";
import { webhookGrants } from "./rights.ts";
import { deployment, networkPolicy, serveArgs, service } from "./workloads.ts";

const FOLDER = "/certificates";
const CERT_MANAGER = "cert-manager.io/v1";

export function webhookUrlIn(namespace: string): URL {
  return new URL(`https://${WEBHOOK}.${namespace}.svc`);
}

/** What an object that refers to the webhook needs, so that the API server trusts it. */
export function registrationIn(
  namespace: string,
  tls: WebhookTls,
): { address: WebhookAddress; annotations?: Record<string, string> } {
  const url = webhookUrlIn(namespace);
  if (tls !== "cert-manager") return { address: { url, authority: tls.authority } };
  return { address: { url }, annotations: { "cert-manager.io/inject-ca-from": `${namespace}/${WEBHOOK}` } };
}

/** The webhook is a Deployment for either target, since a cold start could time out a write. It may only read. */
export function admissionParts(
  plan: DeploymentPlan,
  { tls, port }: { tls: WebhookTls; port: number },
  name: Namer,
): Manifest[] {
  const hooked = plan.functions.filter(({ fn }) => hasWebhook(fn));
  const part = WEBHOOK;
  const args = [...serveArgs(hooked), "--webhook-only", `--webhook-port=${port}`, `--webhook-cert-dir=${FOLDER}`];
  const budget = { maxUnavailable: 1, selector: { matchLabels: labelsOf(part) } };
  const { address, annotations } = registrationIn(plan.namespace, tls);
  return [
    serviceAccount(plan, part),
    ...roles(
      plan,
      part,
      webhookGrants(
        hooked.map(({ fn }) => fn),
        name,
      ),
    ),
    ...certificate(plan, tls, address.url.hostname),
    // No selector describes the API server, so this port is open to all. It changes nothing.
    networkPolicy(plan, part, [{ ports: [{ port }] }]),
    deployment(plan, {
      ...{ part, args, replicas: 2, drains: true },
      port: { name: "https", containerPort: port },
      volume: { mountPath: FOLDER, source: { secret: { secretName: part } } },
    }),
    service(plan, part, "https"),
    objectOf(plan, "policy/v1", "PodDisruptionBudget", part, { spec: budget }),
    ...hooked.flatMap(({ fn }) =>
      configurationsOf(fn, (kind) => name(kind).plural, address).map((configuration) => {
        const labels = { ...labelsOf(part), [INSTALLED_LABEL]: fn.name };
        return { ...configuration, metadata: { ...configuration.metadata, labels, annotations } };
      }),
    ),
  ];
}

function certificate(plan: DeploymentPlan, tls: WebhookTls, host: string): Manifest[] {
  const part = WEBHOOK;
  if (tls === "cert-manager") {
    const spec = { secretName: part, dnsNames: [host], issuerRef: { kind: "Issuer", name: part } };
    return [
      objectOf(plan, CERT_MANAGER, "Issuer", part, { spec: { selfSigned: {} } }),
      objectOf(plan, CERT_MANAGER, "Certificate", part, { spec }),
    ];
  }
  const encode = (text: string): string => Buffer.from(text).toString("base64");
  const data = { "tls.crt": encode(tls.cert), "tls.key": encode(tls.key) };
  return [objectOf(plan, "v1", "Secret", part, { type: "kubernetes.io/tls", data })];
}
