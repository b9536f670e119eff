import { describe, expect, test } from "vitest";
import { EventType, REPLY_TYPES } from "../../../shared/events/protocol.ts";
import { apiGroup, defineFunction, kind, kinds, z } from "../../../shared/index.ts";
import { parseManifests } from "../../../shared/manifests/index.ts";
import { routesOf } from "../../../test/support/broker.ts";
import { loadFunctions } from "../../loader/index.ts";
import { holdPolicy } from "../hold-policy.ts";
import { generateManifests } from "./generate.ts";
import { planFor } from "./options.ts";
import { toYaml } from "./yaml.ts";

const [CSV, COLLECTOR, QUEUE] = ["cluster-service-version", "opentelemetry-collector", "docs/examples/queue.ts"];

function lamp(options = {}, resource = {}) {
  const base = { group: "example.dev", version: "v1", kind: "Lamp", spec: z.object({}) };
  return defineFunction({ resource: { ...base, ...resource }, reconcile: () => ({}), ...options });
}

/** From sources, or from one definition. */
async function generate(what, flags = {}) {
  const [sources, functions] = Array.isArray(what) ? [what, await loadFunctions(what, flags.set)] : [["a.ts"], [what]];
  const request = { target: "kubernetes", image: "u:1", ...flags };
  const { manifests, warnings } = generateManifests(await planFor(sources, functions, request, () => {}));
  const all = (kind) => manifests.filter((manifest) => manifest.kind === kind);
  const rulesOf = (part) => all("ClusterRole").find(({ metadata }) => metadata.name.endsWith(`:${part}`)).rules;
  return {
    manifests,
    warnings,
    all,
    rulesOf,
    argsOf: (part) =>
      manifests.find(({ metadata, spec }) => metadata.name === part && spec?.template).spec.template.spec.containers[0]
        .args,
    /** What a part may do with every object of a resource. */
    may: (part, resource) =>
      rulesOf(part)
        .filter(({ resources, resourceNames }) => resources.includes(resource) && !resourceNames)
        .flatMap(({ verbs }) => verbs)
        .join(" "),
  };
}

describe("rights", () => {
  test("the kinds that a setting adds reach the function's and the watcher's, and the watcher gets the setting", async () => {
    const set = ["cluster.providerGroups=[a.dev]", "solrcloud.url=http://a"];
    const { rulesOf, argsOf } = await generate(["cluster", "solrcloud"], { set });
    const verbsOf = (part) => rulesOf(part).find(({ apiGroups }) => apiGroups[0] === "a.dev").verbs;
    expect(["cluster", "unmoor-watcher"].map(verbsOf)).toEqual([
      ["get", "list", "patch", "delete"],
      ["list", "watch"],
    ]);
    expect(argsOf("unmoor-watcher").filter((arg) => arg.startsWith("--set"))).toEqual([`--set=${set[0]}`]);
  });

  const teardown = () => [];
  test.for([
    [{ owns: [kinds.Job] }, "jobs", "get list create patch delete"],
    [{ owns: [kinds.Job] }, "jobs/status", ""],
    [{ owns: [kinds.Job] }, "lamps/finalizers", "update"],
    [{ owns: [kinds.Job] }, "configmaps", "get list create patch delete"],
    [{ manages: [kinds.Job] }, "jobs", "get list patch delete"],
    [{ manages: [kinds.Job] }, "jobs/status", "patch"],
    [{ manages: [apiGroup("other.dev")] }, "*", "get list patch delete"],
    [{ reads: [kinds.Secret] }, "secrets", "get list"],
    [{ reads: [kinds.Secret], needs: () => ({}) }, "secrets", "get list patch"],
    [{ owns: [kinds.Role] }, "roles", "get list create patch delete"],
    [{ teardown }, "configmaps", "get list create patch delete"],
    [{ teardown }, "clusterroles", ""],
    [{}, "configmaps", ""],
    [{}, "namespaces", "get list"],
    [{}, "lamps/finalizers", ""],
    [{}, "customresourcedefinitions", ""],
  ])("a function with %j may, on %s: %s", async ([options, resource, verbs]) => {
    expect((await generate(lamp(options))).may("lamp", resource)).toBe(verbs);
  });

  test("the witness of a cluster-scoped kind is a ClusterRole", async () => {
    const { may } = await generate(lamp({ teardown }, { scope: "Cluster" }));
    expect([may("lamp", "clusterroles"), may("lamp", "configmaps")]).toEqual(["get list create patch delete", ""]);
  });

  test.for([
    [CSV, "createRbac=true"],
    [COLLECTOR, "clusterRBAC=[pods]"],
  ])("%s may create and escalate RBAC only with %s", async ([name, setting]) => {
    expect((await generate([name])).may(name, "clusterroles")).toBe("get list patch delete");
    const { may } = await generate([name], { set: [setting] });
    expect(may(name, "clusterroles")).toBe("get list create patch delete escalate bind");
  });

  test.for([
    [[], ["", "", "get list patch delete", ""]],
    [["allowWebhooks=true"], [...Array(3).fill("get list create patch delete"), "list watch"]],
  ])("what a CSV's webhooks take follows the settings %j", async ([set, verbs]) => {
    const { may } = await generate([CSV], { set });
    const own = ["secrets", "services", "mutatingwebhookconfigurations"].map((resource) => may(CSV, resource));
    expect([...own, may("unmoor-watcher", "secrets")]).toEqual(verbs);
  });

  test("a function cannot grant rights by default", () => {
    expect(() => lamp({ grantsRights: () => true })).toThrow("must be false for the default settings");
  });

  test("the watcher may list and watch, and get the hold policy", async () => {
    const { rulesOf } = await generate(["cluster", "solrcloud", CSV, COLLECTOR]);
    const rights = rulesOf("unmoor-watcher").map(({ verbs, resourceNames = [] }) =>
      [...verbs, ...resourceNames].join(),
    );
    expect(new Set(rights)).toEqual(
      new Set(["list,watch", ...holdPolicy().map(({ metadata }) => `get,${metadata.name}`)]),
    );
  });

  test.for([
    ["octopuses", undefined, [], 1],
    ["octopi", "octopi", [], 0],
    ["octopodes", "octopi", ["Octopus.sea.dev=octopodes"], 0],
  ])("the plural is %s if the function says %s and the flag %j", async ([wanted, declared, plural, guesses]) => {
    const { may, warnings } = await generate(lamp({ reads: [kind("sea.dev/v1", "Octopus", declared)] }), { plural });
    expect(may("lamp", wanted)).toBe("get list");
    expect(warnings).toEqual(Array(guesses).fill(expect.stringContaining("Octopus.sea.dev=octopuses")));
  });
});

test.for([
  [undefined, ["queues"]],
  [true, ["clusterserviceversions", "operatorgroups", "queues"]],
  [false, []],
])("with crds %s the CRDs are %j", async ([crds, plurals]) => {
  const { all } = await generate([CSV, QUEUE], { crds });
  expect(all("CustomResourceDefinition").map(({ spec }) => spec.names.plural)).toEqual(plurals);
});

test("a function for one of Kubernetes' own kinds gets no CRD", async () => {
  const { all } = await generate(lamp({}, { group: "networking.k8s.io", kind: "Ingress" }), { crds: true });
  expect(all("CustomResourceDefinition")).toEqual([]);
});

test("a CRD too large for client-side apply is pointed out", async () => {
  const { warnings } = await generate(lamp({}, { spec: z.object({ a: z.string().describe("a".repeat(300_000)) }) }));
  expect(warnings).toEqual([expect.stringContaining("--server-side")]);
});

test("each function gets its own settings, as text, and a module its place in the image", async () => {
  const { argsOf } = await generate(["solrcloud", `./${QUEUE}`], { set: ["solrcloud.url=http://a/$(HOME)"] });
  expect(argsOf("solrcloud")).toContain("--set=solrcloud.url=http://a/$$(HOME)");
  expect(argsOf("queue").join(" ")).not.toContain("--set");
  expect(argsOf("queue").slice(0, 2)).toEqual(["serve", `/functions/${QUEUE}`]);
});

test.for(["on", "y", "0644", "0o7", "1e3", "1_0", "null", "2024-01-01"])("kubectl reads %s back as text", (name) => {
  const manifests = [{ apiVersion: "v1", kind: "Namespace", metadata: { name } }];
  expect(parseManifests(toYaml(manifests), "output")).toEqual(manifests);
});

test("characters that kubectl would refuse or change are escaped", () => {
  const manifests = [
    { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" }, data: { a: "a\u2028b", b: "\x7f" } },
  ];
  expect(toYaml(manifests)).toMatch(/^[ -~\n]*$/);
  expect(parseManifests(toYaml(manifests), "output")).toEqual(manifests);
});

test.for([
  [{ image: "" }, "not an image reference"],
  [{ image: "a b" }, "not an image reference"],
  [{ namespace: "Shop" }, "cannot be the name of a namespace"],
  [{ namespace: "kube-system" }, "a namespace of its own"],
  [{ allowNamespace: [""] }, "cannot be the name of a namespace"],
  [{ allowSender: ["a*b"] }, "cannot be a sender"],
  [{ plural: ["lamps"] }, "expected KIND.GROUP=PLURAL"],
  [{ certManager: true }, "nothing to do"],
  [{ pods: "test/fixtures/deploy/pods.yaml" }, '"opentelemetry-collector" is none of all, watcher, webhook, lamp'],
  [{ pods: "test/fixtures/deploy/shops.yaml" }, "shops.yaml: apiVersion"],
])("%j is refused: %s", async ([flags, message]) => {
  await expect(generate(lamp(), flags)).rejects.toThrow(message);
});

test.for(["kubernetes", "knative"])("for %s, only the webhook's port is open to everybody", async (target) => {
  const { all } = await generate([COLLECTOR], { target, certManager: true });
  const open = all("NetworkPolicy").flatMap(({ spec }) => spec.ingress.filter(({ from }) => !from?.length));
  expect(open).toEqual([{ ports: [{ port: 9443 }] }]);
  expect(all("Secret")).toEqual([]);
});

test("a part's options for its Pods add to those for all, and to its own needs", async () => {
  const flags = { pods: "test/fixtures/deploy/pods.yaml", certManager: true, webhookPort: 10250 };
  const { all } = await generate([COLLECTOR], flags);
  const [collector, watcher, webhook] = all("Deployment").map(({ spec }) => spec.template);
  expect(collector.metadata.labels).toMatchObject({ team: "platform", "app.kubernetes.io/name": "unmoor" });
  expect(collector.spec.nodeSelector).toEqual({ pool: "work", disk: "ssd" });
  expect(collector.spec.containers[0].env.map(({ name }) => name)).toEqual(["NODE_OPTIONS", "MODE"]);
  expect(watcher.spec.volumes.map(({ name }) => name)).toEqual(["unmoor", "roots"]);
  expect(watcher.spec.containers[0].resources).toEqual({ requests: expect.anything(), limits: {} });
  expect(webhook.spec.containers[0].ports[0].containerPort).toBe(10250);
  expect(all("Deployment").map(({ spec }) => spec.replicas)).toEqual([0, 1, 3]);
  expect(all("ServiceAccount").map(({ metadata }) => metadata.annotations["example.com/role"])).toEqual([
    "writer",
    "reader",
    "reader",
  ]);
});

describe("policies", () => {
  const POLICY = "teardown-policy";
  const policy = ["test/fixtures/deploy/shops.yaml"];

  test.for([
    [POLICY, "deployments", "get list patch delete"],
    [POLICY, "deployments/status", ""],
    [POLICY, "secrets", "get list patch"],
    [POLICY, "teardownpolicies", "get list patch"],
    ["unmoor-watcher", "statefulsets", "list watch"],
  ])("%s may, on %s: %s", async ([part, resource, verbs]) => {
    expect((await generate([POLICY], { policy })).may(part, resource)).toBe(verbs);
  });

  test("a policy for Namespaces gives no right to delete one", async () => {
    const { may } = await generate([POLICY], {
      policy: ["infra/deploy/policies/load-balancers.yaml", "infra/deploy/policies/operator.yaml"],
    });
    expect(may(POLICY, "namespaces")).toBe("get list patch");
  });

  test("their CRD is included, and their events reach their function", async () => {
    const { all, manifests } = await generate([POLICY, "cluster"], { policy, target: "knative" });
    expect(all("CustomResourceDefinition").map(({ spec }) => spec.names.kind)).toEqual(["TeardownPolicy"]);
    expect(routesOf(manifests, { type: EventType.reconcileRequested, function: `${POLICY}.shops` })).toContain(POLICY);
  });

  test("they are refused without their function", async () => {
    await expect(generate(["cluster"], { policy })).rejects.toThrow("needs teardown-policy");
  });
});

describe("Knative", () => {
  const knative = (flags = {}) => generate(["cluster", CSV], { target: "knative", ...flags });

  test("an event goes to its function alone, every reply to the watcher alone, and a request to both", async () => {
    const { manifests, all } = await knative();
    const stamp = all("SinkBinding")[0].spec.ceOverrides.extensions;
    const routes = (type, more = {}) => routesOf(manifests, { type, function: "cluster", ...more });
    for (const type of REPLY_TYPES) expect(routes(type)).toEqual(["unmoor-watcher"]);
    expect(routes(EventType.resourceChanged, stamp)).toEqual(["cluster"]);
    expect(routes(EventType.stageCompleted, stamp)).toEqual(["cluster"]);
    expect(routes(EventType.reconcileRequested, { function: CSV })).toEqual([CSV, "unmoor-watcher"]);
    expect(routesOf(manifests, { type: EventType.reconcileRequested })).toEqual(["unmoor-watcher"]);
  });

  test("events are open unless senders are named, and then every destination asks for a token", async () => {
    expect((await knative()).argsOf("cluster")).toContain("--allow-unauthenticated-events");
    const { all, argsOf } = await knative({ allowSender: ["a"] });
    const destinations = all("Trigger").map(({ spec }) => spec.subscriber);
    for (const { ref, audience } of [...destinations, all("Broker")[0].spec.delivery.deadLetterSink]) {
      expect(argsOf(ref.name)).toEqual(expect.arrayContaining([`--audience=${audience}`, "--allow-sender=a"]));
    }
  });
});
