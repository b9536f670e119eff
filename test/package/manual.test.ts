// Types the manual's commands, with real kubectl and Helm. A page's scene makes what the page takes for granted, and
// checks what it promises. A command that no scene mentions must still succeed. The pages go on from one another.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";

import queue from "../../docs/examples/queue.ts";
import collector from "../../functions/opentelemetry-collector/index.ts";
import { OPERATOR, operatorParts, WIDGET_CRD } from "../../infra/demo/samples.ts";
import { useCluster } from "../../infra/testing/cluster.ts";
import { generateCrd } from "../../shared/crd/index.ts";
import { readManifests } from "../../shared/manifests/index.ts";
import { appCrd } from "../support/app.ts";
import { blocksOf } from "../support/manual.ts";
import { FOLLOWED } from "../support/manual-commands.ts";
import { RBAC } from "../support/orders.ts";
import { CHART } from "./helm.ts";
import { Reader } from "./reader.ts";

const k8s = useCluster({ crds: [WIDGET_CRD, appCrd] });

function make(apiVersion, kind, path, body = {}, metadata = {}) {
  const [name, namespace] = path.split("/").reverse();
  return { apiVersion, kind, metadata: { namespace, name, ...metadata }, ...body };
}
const namespace = (name) => make("v1", "Namespace", name);
const deployment = (path) => make("apps/v1", "Deployment", path);
const widget = (path, finalizers?) => make("example.com/v1", "Widget", path, {}, { finalizers });
const clusterNamed = (path) => make("cluster.x-k8s.io/v1beta2", "Cluster", path, { spec: { paused: false } });
const app = (finalizers) => make("test.unmoor.dev/v1", "App", "retail/shop", {}, { finalizers });
const FINALIZER = "example.com/cleanup";
const yamlOf = (page) => blocksOf(page).find(({ language }) => language === "yaml").code;
const ORDER = yamlOf("docs/teardown-order.md");
const isDeleting = ({ metadata }) => metadata.deletionTimestamp;
const isGuarded = ({ metadata }) => metadata.finalizers;

async function apply(...manifests) {
  for (const manifest of manifests) await k8s.apply(manifest);
}

async function remove(...objects) {
  for (const object of objects) {
    await k8s.delete(object);
    await k8s.waitUntilGone(object);
  }
}

/** The chart `./widgets`, whose operator has the parts that the manual's order names. */
function writeChart(reader, { name = OPERATOR, order = "" } = {}) {
  const [account, role, binding, operator] = operatorParts();
  const subjects = [{ kind: "ServiceAccount", namespace: "ops", name: OPERATOR }];
  const parts = [
    account,
    { ...role, kind: "ClusterRole" },
    { ...binding, kind: "ClusterRoleBinding", roleRef: { ...binding.roleRef, kind: "ClusterRole" }, subjects },
    { ...operator, metadata: { name, labels: { app: OPERATOR } } },
  ];
  reader.write("widgets/Chart.yaml", "{ apiVersion: v2, name: widgets, version: 1.0.0 }");
  reader.write("widgets/templates/operator.yaml", parts.map((part) => JSON.stringify(part)).join("\n---\n"));
  reader.write("widgets/templates/order.yaml", order);
}

/** Waits until the API server serves its kind, too. */
async function define(definition) {
  await k8s.waitForCondition(await k8s.apply(definition), "Established");
}

async function installWidgets(reader, name = OPERATOR) {
  writeChart(reader, { name });
  await apply(namespace("ops"));
  await reader.sh("helm upgrade --install widgets ./widgets -n ops");
}

/** Clears the way for another release of unmoor's chart. */
async function uninstall(reader, release = "unmoor") {
  await reader.sh(`helm uninstall ${release} --no-hooks`);
  await remove(namespace("unmoor-system"));
}

const scenes: Record<string, (reader: Reader) => Promise<void>> = {
  async "docs/helm.md"(reader) {
    reader.write("order.yaml", ORDER);
    writeChart(reader, { order: ORDER });
    reader.copy("docs/examples/queue.ts", "operators/queue.ts");
    reader.copy("infra/deploy/policies/load-balancers.yaml", "policies.yaml");
    await reader.upTo("operators/queue.ts");
    await reader.type("helm get values");
    const policy = make("unmoor.dev/v1alpha1", "TeardownPolicy", "operator-namespace");
    for (const made of [policy, parse(ORDER)]) expect(await k8s.get(made)).toBeDefined();

    await uninstall(reader);
    await reader.upTo("unmoor manifests teardown-policy");
    expect(await k8s.get(deployment("unmoor-system/queue"))).toBeDefined();

    await uninstall(reader, "queue");
    await reader.sh("unmoor manifests teardown-policy --target kubernetes --image a:1 | kubectl apply -f -");
    await reader.rest();
    const adopted = await k8s.get(deployment("unmoor-system/teardown-policy"));
    expect(adopted.spec.template.spec.containers[0].image).toBe("example.com/unmoor:2");
    await uninstall(reader);
  },

  async "docs/recipes.md"(reader) {
    const [operator, inUse] = [deployment(`ops/${OPERATOR}`), widget("ops/a")];
    await apply(namespace("ops"), inUse);
    reader.write("order.yaml", ORDER);
    writeChart(reader, { order: ORDER });
    await reader.type("helm install unmoor");
    await reader.sh("unmoor run teardown-order");
    await reader.upTo("--for=delete");
    expect(isDeleting(await k8s.get(operator))).toBeDefined();
    await k8s.delete(inUse);
    await reader.type("--for=delete");
    await k8s.waitUntilGone(operator);

    const refusing = ORDER.replace("earlyDelete: Wait", "earlyDelete: Refuse");
    reader.write("order.yaml", refusing);
    await installWidgets(reader);
    await apply(inUse);
    await reader.upTo("until helm uninstall");
    await reader.type("until helm uninstall", { when: /failed to delete release/, act: () => k8s.delete(inUse) });
    await reader.type("kubectl delete");

    const earlier = deployment("ops/earlier");
    const withOperator = (member) => parse(refusing.replace(/(?<=Deployment, namespace: ops, )name: [\w-]+/, member));
    await installWidgets(reader, "earlier");
    await apply(inUse, withOperator("name: earlier"));
    await k8s.waitFor(earlier, isGuarded);
    writeChart(reader);
    await reader.upTo("kubectl annotate");
    await k8s.waitUntilGone(earlier);

    await k8s.waitForCondition(
      await k8s.apply(withOperator(`selector: { matchLabels: { app: ${OPERATOR} } }`)),
      "Ready",
    );
    await k8s.waitFor(operator, isGuarded);
    writeChart(reader, { name: "later" });
    await reader.rest();
    await k8s.waitUntilGone(operator);
    await remove(inUse, parse(ORDER));
  },

  async "docs/deploy.md"(reader) {
    reader.copy("docs/examples/queue.ts", "operators/queue.ts");
    reader.copy("infra/deploy/policies/load-balancers.yaml", "policies.yaml");
    await reader.rest();
    expect(reader.output).toMatch(
      /deployment.apps\/solrcloud created.*teardownpolicy.*\/functions\/operators\/queue.ts/s,
    );
  },

  async "docs/teardown-order.md"(reader) {
    reader.write("order.yaml", ORDER);
    await reader.rest();
    await remove(parse(ORDER));
  },

  async "docs/scan.md"(reader) {
    for (const definition of await readManifests([`${CHART}/crds/cluster-teardown-order.yaml`]))
      if (!(await k8s.get(definition))) await define(definition);
    await installWidgets(reader);
    await apply(widget("ops/a", [FINALIZER]));
    await reader.rest();
    expect(reader.output).toMatch(/Scanned the whole cluster.*clusterteardownorder\S+ created/s);
    await apply(widget("ops/a"));
    await remove(widget("ops/a"), parse(readFileSync(join(reader.cwd, "order.yaml"), "utf8")));
  },

  async "docs/delete.md"(reader) {
    await reader.type("--dry-run");
    expect(await k8s.get(deployment(`ops/${OPERATOR}`))).toBeDefined();
    await reader.upTo("helm uninstall");
    expect(await k8s.get(deployment(`ops/${OPERATOR}`))).toBeUndefined();
  },

  async "docs/teardown-policy.md"(reader) {
    reader.write("shop.yaml", yamlOf("docs/teardown-policy.md"));
    const parts = operatorParts().map((part) => ({ ...part, metadata: { ...part.metadata, namespace: "shop" } }));
    const operator = parts.at(-1);
    operator.metadata.labels = { app: OPERATOR };
    await apply(namespace("shop"), widget("shop/a", [FINALIZER]), ...parts);
    await reader.upTo("--watch");
    await k8s.waitFor(widget("shop/a"), isDeleting);
    expect(isDeleting(await k8s.get(operator))).toBeUndefined();
    await reader.type("--watch", {
      when: /example.com\/cleanup/,
      act: () => k8s.removeFinalizer(widget("shop/a"), FINALIZER),
    });
    expect(reader.output).toContain("Namespace shop is gone");
  },

  async "docs/explain.md"(reader) {
    await apply(namespace("retail"), app([FINALIZER]));
    expect(await reader.type("explain")).toContain("App retail/shop is not being deleted");
    await k8s.delete(app());
    expect(await reader.type("explain")).toContain(`waits for its controller to remove finalizer ${FINALIZER}`);
    await k8s.removeFinalizer(app(), FINALIZER);
  },

  async "docs/release.md"(reader) {
    await apply(namespace("retail"), app(["unmoor.dev/app"]));
    await k8s.delete(app());
    await reader.rest();
    expect(await k8s.get(app())).toBeUndefined();
  },

  async "docs/ui.md"(reader) {
    await apply(namespace("shop"));
    await reader.rest();
    expect(readFileSync(join(reader.cwd, "stuck.html"), "utf8")).toMatch(/^<!doctype html>/i);
  },

  async "docs/commands.md"(reader) {
    reader.copy("docs/examples/queue.ts", "queue.ts");
    reader.copy("test/fixtures/admission/pool.ts", "pool.ts");
    reader.copy("test/fixtures/types/crds.yaml", "crds.yaml");
    reader.copy("test/samples/cluster/new/event.json", "event.json");
    reader.copy("test/samples/cluster/new/state.yaml", "state.yaml");
    await reader.type("unmoor install");
    await define(generateCrd(queue));
    const orders = make("example.dev/v1", "Queue", "shop/orders", { spec: { image: "worker:1" } });
    await apply(
      namespace("shop"),
      namespace("fleet"),
      clusterNamed("fleet/prod"),
      clusterNamed("default/harbour"),
      orders,
    );
    await reader.serve("unmoor serve cluster");
    await reader.rest();
    expect(reader.output).toContain("saved Queue shop/orders");
  },

  async "docs/security.md"(reader) {
    const rules = [{ apiGroups: ["cluster.x-k8s.io"], resources: ["clusters"], verbs: ["update"] }];
    const binding = {
      roleRef: { kind: "Role", name: "deployer" },
      subjects: [{ kind: "ServiceAccount", name: "deployer" }],
    };
    await apply(
      make("v1", "ServiceAccount", "fleet/deployer"),
      make(RBAC, "Role", "fleet/deployer", { rules }),
      make(RBAC, "RoleBinding", "fleet/deployer", binding),
    );
    reader.write("secrets/unmoor/token", "token");
    await reader.upTo("create token");
    await reader.serve("unmoor serve cluster --audience unmoor.dev/unmoor-system");
    expect(await reader.type("create token")).toContain("Cluster fleet/prod");
  },

  async "docs/events.md"(reader) {
    await reader.serve("unmoor serve cluster");
    expect(await reader.type("cloudevents+json")).toContain("dev.unmoor.reconcile.completed");
    expect(JSON.parse((await reader.type("dryRun")).match(/\{.*\}/s)[0])).toMatchObject({ dryRun: true });
  },

  async "docs/guide.md"(reader) {
    reader.copy("node_modules/postgres", "node_modules/postgres");
    expect(await reader.type("--cert-manager")).toMatch(/secretKeyRef.*name: cloud/s);
  },

  async "docs/admission.md"(reader) {
    reader.copy("test/fixtures/admission/pool.ts", "pool.ts");
    expect(await reader.type("--webhook-url")).toContain("ValidatingWebhookConfiguration pool.unmoor.dev created");
  },

  async "README.md"(reader) {
    await apply(namespace("shop"));
    await installWidgets(reader);
    await reader.upTo("kubectl apply");
    expect(await k8s.get(deployment(`ops/${OPERATOR}`))).toBeUndefined();
    // `dev` has ended, so `run` takes its place.
    await reader.type("unmoor install");
    await reader.type("unmoor run");
    await reader.rest();
    expect(reader.output).toMatch(/stage workers.*Deployment orders-workers.*stage broker.*"orders" deleted/s);
    expect(await k8s.get(make("apps/v1", "StatefulSet", "default/orders-broker"))).toBeUndefined();
  },

  // The operator's objects are stand-ins with upstream's names.
  async "docs/opentelemetry-takeover.md"(reader) {
    const [name, home] = ["opentelemetry-operator", "opentelemetry-operator-system"];
    const webhooks = (type) =>
      make(
        "admissionregistration.k8s.io/v1",
        `${type}WebhookConfiguration`,
        `${name}-${type.toLowerCase()}-webhook-configuration`,
      );
    const manager = { ...operatorParts().at(-1), metadata: { namespace: home, name: `${name}-controller-manager` } };
    await apply(namespace(home), manager, webhooks("Mutating"), webhooks("Validating"));
    const definition = generateCrd(collector);
    const stored = definition.spec.versions.find(({ storage }) => storage);
    definition.spec.versions = [{ ...stored, name: "v1alpha1", storage: false }, stored];
    await define(definition);
    await reader.rest();
    expect((await k8s.get(manager)).spec.replicas).toBe(0);
  },

  async "docs/solrcloud.md"(reader) {
    reader.copy("test/samples/solrcloud", "test/samples/solrcloud");
    await reader.upTo("kubectl get solr");
    await reader.type("unmoor run");
    const spec = { zookeeperRef: { connectionInfo: { internalConnectionString: "zookeeper:2181" } } };
    await apply(make("solr.apache.org/v1beta1", "SolrCloud", "default/books", { spec }));
    await k8s.waitFor(make("apps/v1", "StatefulSet", "default/books-solrcloud"));
  },

  async "docs/cluster.md"(reader) {
    reader.copy("test/samples/cluster", "test/samples/cluster");
  },

  async "docs/check.md"(reader) {
    reader.copy("docs/examples/queue.ts", "queue.ts");
    reader.copy("test/fixtures/check/queue.yaml", "sample.yaml");
    expect(await reader.type("unmoor check")).toMatch(/^G3 .* passed$/m);
  },
};

/** All pages take minutes, so by default only those that a new user starts with are followed. */
const FIRST_STEPS = /README|\/(scan|delete|teardown-policy|explain|release)\.md/;
const pages = FOLLOWED.filter((page) => process.env.UNMOOR_MANUAL === "all" || FIRST_STEPS.test(page));

test.for(pages)("%s", async (page) => {
  const reader = new Reader(page, k8s.plane.kubeconfig);
  await scenes[page]?.(reader);
  await reader.rest();
  expect(reader.output).not.toMatch(/"level":"error"/);
});
