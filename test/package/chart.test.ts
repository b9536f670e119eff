// What the chart renders. chart-upgrade.test.ts installs it.
import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { INSTALLED_LABEL } from "../../infra/deploy/put.ts";
import { parseManifests } from "../../shared/manifests/index.ts";
import { printManifests, ROOT } from "../support/deployment.ts";
import { folderWith } from "../support/loopback.ts";
import { CHART, helm } from "./helm.ts";

const [CSV, COLLECTOR, POLICY] = ["cluster-service-version", "opentelemetry-collector", "teardown-policy"];
const [ORDER, ORDERS] = ["teardown-order", "test/fixtures/deploy/orders.yaml"];
const READY_MADE = readdirSync(`${ROOT}/infra/deploy/policies`).map((name) => `infra/deploy/policies/${name}`);

async function render(major, args, values = "") {
  const text = await helm(major, ["template", "unmoor", CHART, "-f-", ...args], values);
  return parseManifests(text, "the chart's output");
}

/** Each thing that the rules allow, once. What a wider rule allows too is left out. */
function allowedBy(rules) {
  const all = rules.flatMap(({ apiGroups: [group], resources, verbs, resourceNames = ["*"] }) =>
    resources.flatMap((resource) =>
      verbs.flatMap((verb) => resourceNames.map((name) => [verb, group, resource, name])),
    ),
  );
  const covers = (wide, narrow) => wide.every((word, at) => word === "*" || word === narrow[at]);
  const needed = all.filter((one) => !all.some((other) => covers(other, one) && !covers(one, other)));
  return [...new Set(needed.map((words) => words.join(" ")))].sort();
}

const isOurs = ({ apiVersion }) => apiVersion.startsWith("unmoor.dev/");

/** The objects by name, without what only Helm needs, and without policies and orders, which manifests does not print. */
function comparable(manifests) {
  // Helm installs all of crds/, whichever functions are enabled.
  const runs = (name) => manifests.some(({ metadata }) => metadata.labels?.["app.kubernetes.io/component"] === name);
  const isIdle = ({ kind, metadata }) =>
    kind === "CustomResourceDefinition" &&
    [POLICY, ORDER].some((fn) => metadata.labels[INSTALLED_LABEL] === fn && !runs(fn));
  const objects = structuredClone(manifests).filter((each) => !isOurs(each) && !isIdle(each));
  for (const object of objects) {
    const { "helm.sh/resource-policy": _, ...annotations } = object.metadata.annotations ?? {};
    object.metadata.annotations = annotations;
    if (object.spec?.matchConstraints?.objectSelector?.matchExpressions?.length === 0)
      object.spec.matchConstraints.objectSelector = {};
    if (object.rules) object.rules = allowedBy(object.rules);
  }
  return Object.fromEntries(objects.map((each) => [`${each.apiVersion} ${each.kind} ${each.metadata.name}`, each]));
}

describe.for([3, 4])("with Helm %i", (major) => {
  test("the default values give what manifests prints for teardown-policy", async () => {
    const printed = parseManifests(await printManifests("kubernetes", [POLICY]), "manifests");
    expect(comparable(await render(major, ["--set=image=u:1", "--include-crds"]))).toEqual(comparable(printed));
  });

  test("the chart passes lint", async () => {
    expect(await helm(major, ["lint", CHART, "--strict"])).toMatch("0 chart");
  });

  test("applying the output of helm template starts no uninstall", async () => {
    expect((await render(major, ["--set=image=u:1"])).map(({ kind }) => kind)).not.toContain("Job");
  });
});

const FLAGS = {
  "every built-in function": [
    "cluster",
    CSV,
    COLLECTOR,
    "solrcloud",
    ORDER,
    POLICY,
    "--crds",
    "--policy",
    ORDERS,
    ...READY_MADE,
  ],
  "settings that grant rights": [
    `--set=${CSV}.allowWebhooks=true`,
    ...[CSV, COLLECTOR, "solrcloud", `--set=${CSV}.createRbac=true`, `--set=${COLLECTOR}.clusterRBAC=["pods"]`],
    ...["--set=solrcloud.url=http://a/$(HOME)/{name}", "--cert-manager", "-n", "1234"],
  ],
  "a setting that adds a kind": [CSV, `--set=${CSV}.allowWebhooks=true`],
  "further API groups, and a conversion that is optional": [
    ...["cluster", '--set=cluster.providerGroups=["a.dev","b.dev"]', "--crds", "--cert-manager"],
  ],
  "a module of one's own, senders and usernames": [
    ...["docs/examples/queue.ts", "--allow-sender=a: b", "--allow-namespace=yes", '--cascade-user=gc<"1">'],
  ],
  "events from outside, and to there": ["test/fixtures/events/mirror.ts", "--allow-sender=a"],
  "versions, with a certificate from cert-manager": ["test/fixtures/versions/disk.ts", "--cert-manager"],
  "versions and mutations": [
    "test/fixtures/versions/disk.ts",
    "test/fixtures/admission/tracer.ts",
    "-n=123",
    "--webhook",
  ],
  "options for the Pods": [COLLECTOR, "--pods=test/fixtures/deploy/pods.yaml", "--webhook-port=10250"],
  "settings from Secrets, a time limit and a policy's Job": [
    ...["test/fixtures/deploy/patient.ts", "--set=patient.cloud.token:secret=cloud/token", "--set=patient.url:env=URL"],
    ...[POLICY, "--policy=test/fixtures/deploy/backup-policy.yaml"],
  ],
  "computed kinds": [POLICY, "--policy=test/fixtures/deploy/odd-kinds.yaml", "--plural=Octopus.sea.dev=octopi"],
};

describe.for(["kubernetes", "knative", "single"])("for the target %s", (target) => {
  test.for(Object.entries(FLAGS))("the chart and manifests agree on %s", async ([, flags]) => {
    const printed = parseManifests(await printManifests(target, flags), "manifests");
    const values = await printManifests(target, ["--helm-values", ...flags]);
    for (const major of [3, 4]) {
      const rendered = await render(major, ["--include-crds"], values);
      expect(comparable(rendered)).toEqual(comparable(printed));
    }
  });
});

test("a CRD trusts the certificate that the chart makes, at the chart's own namespace", async () => {
  const values = await printManifests("single", ["--helm-values", "test/fixtures/versions/disk.ts", "--cert-manager"]);
  const all = await render(4, ["--set=webhook.certManager=false,namespace=disks"], values);
  const { metadata, spec } = all.find(({ kind }) => kind === "CustomResourceDefinition");
  const { caBundle, service } = spec.conversion.webhook.clientConfig;
  const [authority, serving] = [caBundle, all.find(({ kind }) => kind === "Secret").data["tls.crt"]].map(
    (text) => new X509Certificate(Buffer.from(text, "base64")),
  );
  expect(serving.verify(authority.publicKey)).toBe(true);
  expect([service.namespace, metadata.annotations]).toEqual(["disks", { "helm.sh/resource-policy": "keep" }]);
  await expect(render(4, ["--set=webhook.certManager=false,webhook.enabled=false"], values)).rejects.toThrow(
    "disk converts between versions",
  );
});

test.for(READY_MADE)("the file %s gives its policies, and just their rights", async (file) => {
  const printed = parseManifests(await printManifests("kubernetes", [POLICY, "--policy", file]), "manifests");
  const rendered = await render(4, ["--set=image=u:1", "--include-crds", `--set-file=policies.mine=${file}`]);
  expect(comparable(rendered)).toEqual(comparable(printed));
  const policies = parseManifests(readFileSync(`${ROOT}/${file}`, "utf8"), file);
  expect(new Set(rendered.filter(({ kind }) => kind === "TeardownPolicy"))).toEqual(new Set(policies));
});

const documentsOf = (file) => parseManifests(readFileSync(`${ROOT}/${file}`, "utf8"), file);
const WITH_ORDERS = ["--set=image=u:1,functions.teardown-order.enabled=true", "--include-crds"];

// Each is alone, so that no right of another's hides one that is missing or too wide.
test.for([...documentsOf(ORDERS), ...documentsOf("test/fixtures/deploy/early-delete.yaml")])(
  "the $kind $metadata.name is created, with just its rights",
  async (object) => {
    const text = JSON.stringify(object);
    const file = join(folderWith({ "one.yaml": text }), "one.yaml");
    const printed = parseManifests(await printManifests("kubernetes", [ORDER, POLICY, "--policy", file]), "manifests");
    const values = { [object.kind === "TeardownPolicy" ? "policies" : "orders"]: { mine: text } };
    const rendered = await render(4, WITH_ORDERS, JSON.stringify(values));
    expect(comparable(rendered)).toEqual(comparable(printed));
    expect(rendered.filter(isOurs)).toEqual([object]);
  },
);

test("rightsForOrders grants the same as orders, and creates none", async () => {
  const [{ metadata, spec }] = documentsOf(ORDERS);
  const under = (value) => render(3, WITH_ORDERS, JSON.stringify({ [value]: { [metadata.name]: spec } }));
  const [created, granted] = [await under("orders"), await under("rightsForOrders")];
  expect(comparable(granted)).toEqual(comparable(created));
  expect([created.filter(isOurs), granted.filter(isOurs)]).toEqual([[documentsOf(ORDERS)[0]], []]);
});

test.for([
  ["namespace: ops", "namespce: ops", "the order operator has the unknown field .spec.stages[1].members[0].namespce"],
  ["kind: TeardownOrder", "kind: Order", "orders.mine has a document that is not an order"],
  ["name: workloads", "name: operator", "two orders are named operator"],
  ["kind: Deployment, ", "", "the order operator, at .spec.stages[1].members[0], has no valid kind"],
  ["apiVersion: apps/v1, ", "", "members[0], needs either a valid apiVersion or a valid apiGroup"],
  ["apiGroup: batch", "apiGroup: '*'", "the order workloads, at .spec.stages[0].members[0], needs either"],
])("a file of orders with %j as %j is refused", async ([right, wrong, message]) => {
  const mine = readFileSync(`${ROOT}/${ORDERS}`, "utf8").replace(right, wrong);
  await expect(render(3, WITH_ORDERS, JSON.stringify({ orders: { mine } }))).rejects.toThrow(message);
});

test("orders without their function are refused", async () => {
  await expect(render(4, ["--set=image=u:1", `--set-file=orders.mine=${ORDERS}`])).rejects.toThrow(
    "orders needs functions.teardown-order.enabled=true",
  );
});

test("Prometheus may reach what the ServiceMonitor selects, and gets the alerts and the dashboard", async () => {
  const on = ["serviceMonitor", "alerts", "dashboard"].map((part) => `--set=monitoring.${part}.enabled=true`);
  const all = await render(4, ["--set=image=u:1,monitoring.namespace=metrics", ...on]);
  const find = (kind, name) => all.find((each) => each.kind === kind && each.metadata.name === name);
  const { selector, endpoints } = find("ServiceMonitor", "unmoor-monitoring").spec;
  const service = find("Service", "unmoor-metrics");
  const { port } = service.spec.ports.find(({ name }) => name === endpoints[0].port);
  expect(service.metadata.labels).toMatchObject(selector.matchLabels);
  for (const { spec } of all.filter(({ kind }) => kind === "Deployment")) {
    expect(spec.template.metadata.labels).toMatchObject(service.spec.selector);
    expect(spec.template.spec.containers[0].args).toContain(`--metrics-port=${port}`);
  }
  expect(find("NetworkPolicy", "unmoor-metrics").spec.ingress).toMatchObject([
    { ports: [{ port }], from: [{ namespaceSelector: { matchExpressions: [{ values: ["metrics"] }] } }] },
  ]);
  expect(find("PrometheusRule", "unmoor-monitoring").spec.groups[0].rules[1].annotations.summary).toMatch("{{ $labels");
  expect(find("ConfigMap", "unmoor-monitoring").data["unmoor.json"]).toBe(
    readFileSync(`${ROOT}/infra/deploy/monitoring/dashboard.json`, "utf8"),
  );
});

test.for([
  ["image=", "image is required"],
  ["image=a b", "image"],
  ["targt=single", "targt"],
  ["namespace=kube-system", "a namespace of its own"],
  ["functions.clustr.enabled=true", "functions.clustr is not built in"],
  ["functions.cluster.settings.a=1", "enabled"],
  ["functions.solrcloud.enabled=true,functions.solrcloud.settings.uri=a", "uri"],
  ["functions.teardown-policy.enabled=false", "no function is enabled"],
  ["policies.mine=policies.yaml", "--set-file"],
  ["policies.mine.stages=null", "policies"],
  ["policies.mine=true", "policies"],
  ["pods.wacher.replicas=1", "pods.wacher"],
  ["pods.all.nodeselector.a=b", "nodeselector"],
  ["target=knative,pods.all.replicas=2", "the watcher has one replica"],
  ["webhook.enabled=true", "nothing to do"],
  ["webhook.certManager=true", "need webhook.enabled"],
  ["webhook.port=8080", "port"],
  ["allowSenders={a*b}", "allowSenders"],
  ["pods.all.annotations.a=one\u2028two", "which Helm cannot write"],
  ["pods.all.annotations.a=one\u0085two", "which Helm cannot write"],
])("--set %s is refused: %s", async ([values, message]) => {
  await expect(render(4, ["--set=image=u:1", `--set=${values}`])).rejects.toThrow(message);
});

test.for([
  ["ConfigMap, selector", "ConfigMap, selctor", ".spec.target.selctor"],
  ["- name: database", "- name: database\n      deadline: 5", ".spec.stages[1].deadline"],
  ["  needs:", "needs:", ".needs"],
])("a file of policies with %j mistyped as %j is refused", async ([right, wrong, path]) => {
  const mine = readFileSync(`${ROOT}/test/fixtures/deploy/shops.yaml`, "utf8").replace(right, wrong);
  const values = JSON.stringify({ image: "u:1", policies: { mine } });
  await expect(render(3, [], values)).rejects.toThrow(`the policy shops has the unknown field ${path}`);
});
