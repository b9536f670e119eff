import fc from "fast-check";
import { describe, test } from "vitest";
import { covers, heldRules } from "../../functions/cluster-service-version/access.ts";
import fn from "../../functions/cluster-service-version/index.ts";
import { install } from "../../infra/deploy/install.ts";
import { UNREADY_ANNOTATION } from "../../infra/local/stand-in-node.ts";
import { describeRequest, mark, writes } from "../../infra/testing/audit.ts";
import { useCluster } from "../../infra/testing/cluster.ts";
import { until } from "../../infra/testing/wait.ts";
import { jsonLines } from "../../infra/watcher/watch/json-lines.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import { defineFunction, z } from "../../shared/index.ts";
import { connect } from "../../shared/kube/client.ts";
import { historyOf, OLM, ownersOf, stateOf, useOlm } from "../support/olm.ts";
import { startProxy } from "../support/proxy.ts";

const RBAC = "rbac.authorization.k8s.io";
const SUCCEEDED = "Succeeded InstallSucceeded";
const NOT_MET = "Pending RequirementsNotMet";
const READ = { apiGroups: [""], resources: ["configmaps"], verbs: ["get", "list"] };
const NODES = { apiGroups: [""], resources: ["nodes"], verbs: ["get"] };
const RIGHTS = {
  permissions: [{ serviceAccountName: "beacon", rules: [READ] }],
  clusterPermissions: [{ serviceAccountName: "beacon", rules: [NODES] }],
};
const UNREADY = { annotations: { [UNREADY_ANNOTATION]: "true" } };

const crdOf = (kind) =>
  generateCrd(
    defineFunction({ resource: { group: "test.dev", version: "v1", kind, spec: z.object({}) }, reconcile: () => ({}) }),
  );
const OWNS_LAMPS = { customresourcedefinitions: { owned: [{ name: "lamps.test.dev", version: "v1", kind: "Lamp" }] } };

// The OperatorGroup kind is left for `install` to bring.
const k8s = useCluster({ crds: [generateCrd(fn), crdOf("Lamp")], node: true });
const olm = useOlm(k8s, () => install(k8s.client, [fn]));

function entry(name = "beacon", container = {}) {
  const labels = { app: name };
  const containers = [{ name: "manager", image: "example:1", ...container }];
  return {
    name,
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  };
}

/** A namespace, by default with a group that targets it alone. */
async function setUp({ prefix = "on", group = undefined } = {}) {
  const namespace = await k8s.namespace(prefix);
  if (group !== null) await olm.group(namespace, group ?? { targetNamespaces: [namespace] });
  const ref = (apiVersion, kind, name) => ({ apiVersion, kind, namespace, name });
  const installModes = ["Own", "Single", "Multi"]
    .map((mode) => `${mode}Namespace`)
    .concat("AllNamespaces")
    .map((type) => ({ type, supported: true }));
  const make = ({ name = "beacon.v1", metadata = {}, strategy = {}, ...spec } = {}) =>
    k8s.create({
      apiVersion: `${OLM}/v1alpha1`,
      kind: "ClusterServiceVersion",
      metadata: { namespace, name, ...metadata },
      spec: {
        installModes,
        install: { strategy: "deployment", spec: { deployments: [entry()], ...strategy } },
        ...spec,
      },
    });
  return {
    namespace,
    ref,
    make,
    reach: async (state, options?) => olm.reaches(await make(options), state),
    deployment: ref("apps/v1", "Deployment", "beacon"),
    account: ref("v1", "ServiceAccount", "beacon"),
    group: ref(`${OLM}/v1`, "OperatorGroup", "group"),
    put: (apiVersion, kind, name, body = {}) =>
      k8s.create({ apiVersion, kind, metadata: { namespace, name }, ...body }),
  };
}

/** A role and its binding, cluster-wide unless `metadata` has a namespace. */
async function grant(metadata, rules, subject) {
  const kind = metadata.namespace ? "Role" : "ClusterRole";
  const roleRef = { apiGroup: RBAC, kind, name: metadata.name };
  return [
    await k8s.create({ apiVersion: `${RBAC}/v1`, kind, metadata, rules }),
    await k8s.create({ apiVersion: `${RBAC}/v1`, kind: `${kind}Binding`, metadata, roleRef, subjects: [subject] }),
  ];
}

const accountIn = (namespace) => ({ kind: "ServiceAccount", name: "beacon", namespace });
const setDeployments = (csv, ...deployments) => k8s.patch(csv, { spec: { install: { spec: { deployments } } } });
const labelsFor = (namespace, changes = {}) => ({
  "olm.owner": "beacon.v1",
  "olm.owner.namespace": namespace,
  "olm.owner.kind": "ClusterServiceVersion",
  ...changes,
});

describe.concurrent("installing", () => {
  test("the Deployment is the entry with OLM's additions, and edits by hand stand until it drifts", async ({
    expect,
  }) => {
    const { namespace, reach, deployment } = await setUp();
    const deployments = [{ ...entry(), label: { tier: "one", "olm.owner": "another" } }];
    const csv = await reach(SUCCEEDED, { metadata: { annotations: { note: "kept" } }, strategy: { deployments } });
    const { metadata, spec } = await k8s.get(deployment);
    expect(metadata.labels).toMatchObject({ ...labelsFor(namespace), tier: "one", "olm.managed": "true" });
    expect(metadata.ownerReferences).toMatchObject([
      { name: "beacon.v1", controller: false, blockOwnerDeletion: false },
    ]);
    expect(spec.revisionHistoryLimit).toBe(1);
    expect(spec.template.spec.containers[0].env).toEqual([{ name: "OPERATOR_CONDITION_NAME", value: "beacon.v1" }]);
    const group = { "olm.operatorGroup": "group", "olm.operatorNamespace": namespace };
    expect(spec.template.metadata.annotations).toEqual({ note: "kept", ...group, "olm.targetNamespaces": namespace });

    await k8s.patch(deployment, { spec: { revisionHistoryLimit: 5, paused: true, replicas: 1 } });
    await k8s.waitFor(deployment, (live) => live.status.observedGeneration === live.metadata.generation);
    await olm.writesAtRest(csv);
    expect((await k8s.get(deployment)).spec.revisionHistoryLimit).toBe(5);
    await k8s.patch(deployment, {
      spec: { paused: false, template: { metadata: { annotations: { note: "edited" } } } },
    });
    await k8s.waitFor(deployment, (live) => live.spec.template.metadata.annotations.note === "kept");
    await olm.reaches(csv, SUCCEEDED);
  });

  test("a deleted Deployment returns through four phases without tripping the brake, and an unlisted one goes", async ({
    expect,
  }) => {
    const { namespace, reach, deployment, ref } = await setUp();
    const csv = await reach(SUCCEEDED, { strategy: { deployments: [entry(), entry("extra")] } });
    await setDeployments(csv, entry());
    await k8s.waitUntilGone(ref("apps/v1", "Deployment", "extra"));
    for (let round = 0; round < 3; round++) {
      const { uid } = (await k8s.get(deployment)).metadata;
      await k8s.delete(deployment);
      await k8s.waitFor(deployment, ({ metadata }) => metadata.uid !== uid);
      await olm.reaches(csv, SUCCEEDED);
    }
    const way = "Failed ComponentUnhealthy,Pending NeedsReinstall,InstallReady AllRequirementsMet,Installing";
    expect(historyOf(await k8s.get(csv)).join()).toContain(way);
    expect(olm.braked.has(namespace)).toBe(false);
  });

  test("G6: an unlisted Deployment stays if it has another owner too", async ({ expect }) => {
    const { reach, ref, put } = await setUp();
    const csv = await reach(SUCCEEDED, { strategy: { deployments: [entry(), entry("shared"), entry("extra")] } });
    const { apiVersion, kind, metadata } = await put("v1", "ConfigMap", "other");
    const shared = await k8s.get(ref("apps/v1", "Deployment", "shared"));
    const other = { apiVersion, kind, name: metadata.name, uid: metadata.uid };
    await k8s.patch(shared, { metadata: { ownerReferences: [...shared.metadata.ownerReferences, other] } });
    await setDeployments(csv, entry());
    await k8s.waitUntilGone(ref("apps/v1", "Deployment", "extra"));
    expect(await olm.writesAtRest(csv)).toEqual([]);
    expect(ownersOf(await k8s.get(shared))).toEqual(["beacon.v1", "other"]);
  });

  test("fields that a Deployment cannot have are left out, and reported", async ({ expect }) => {
    const { reach, deployment } = await setUp();
    const given = entry("beacon", { nodeSelector: {}, ports: [{ containerPort: 80, public: true }] });
    Object.assign(given.spec.template.spec, { runAsNonRoot: true, nodeSelector: { disk: "fast" } });
    const csv = await reach(SUCCEEDED, { strategy: { deployments: [given] } });
    const fields = ["containers.nodeSelector", "containers.ports.public", "runAsNonRoot"].map(
      (path) => `spec.install.spec.deployments.spec.template.spec.${path}`,
    );
    expect(csv.status.requirementStatus.map(({ name }) => name)).toEqual(fields);
    expect(csv.status.message).toContain(fields.join(", "));
    expect(historyOf(csv).filter((state) => state.startsWith("Failed"))).toEqual([]);
    expect((await k8s.get(deployment)).spec.template.spec.nodeSelector).toEqual({ disk: "fast" });
    expect(await olm.writesAtRest(csv)).toEqual([]);
    await k8s.patch(csv, { spec: { install: { spec: { deployments: [entry()] } } } });
    await k8s.waitFor(csv, ({ status }) => !status.requirementStatus);
  });

  test("a timer fails an install after five minutes", async ({ expect }) => {
    const csv = await (await setUp()).reach("Installing InstallWaiting", { metadata: UNREADY });
    await k8s.patchStatus(csv, { lastTransitionTime: new Date(Date.now() - 297_000).toISOString() });
    const failure = ({ status }) => status.conditions.find(({ phase }) => phase === "Failed");
    const { reason, message } = failure(await k8s.waitFor(csv, failure));
    expect([reason, message]).toEqual(["InstallCheckFailed", expect.stringContaining("after 5 minutes")]);
  });

  test("a 503 during the health check changes no phase", async ({ expect, onTestFinished }) => {
    const csv = await (await setUp()).reach(SUCCEEDED);
    const proxy = await startProxy(k8s.plane, ({ path }) => (/deployments/.test(path) ? { status: 503 } : undefined));
    const client = await connect({ kubeconfig: proxy.kubeconfig });
    onTestFinished(() => proxy.close().then(() => client.close()));
    expect((await olm.pass(csv, client)).type).toMatch(/failed$/);
    expect((await k8s.get(csv)).status.conditions).toEqual(csv.status.conditions);
  });

  test("a forbidden write is not tried again, and the CSV can still be deleted", async ({ expect }) => {
    const { reach, put } = await setUp();
    const quota = await put("v1", "ResourceQuota", "none", { spec: { hard: { "count/deployments.apps": "0" } } });
    const usage = { "count/deployments.apps": "0" };
    await k8s.patchStatus(quota, { hard: usage, used: usage });
    const csv = await reach("Failed InstallComponentFailedNoRetry");
    expect(csv.status.message).toContain("quota");
    await k8s.delete(quota);
    expect(await olm.writesAtRest(csv)).toEqual([]);
    expect(stateOf(await k8s.get(csv))).toBe("Failed InstallComponentFailedNoRetry");
    await k8s.delete(csv);
    await k8s.waitUntilGone(csv);
  });

  test("G6: somebody else's Deployment is left alone, and the install goes on once it is gone", async ({ expect }) => {
    const { reach, put, deployment } = await setUp();
    const theirs = await put("apps/v1", "Deployment", "beacon", { spec: entry("theirs").spec });
    const csv = await reach("Failed InstallComponentFailed");
    expect(await olm.writesAtRest(csv)).toEqual([]);
    expect([(await k8s.get(deployment)).spec, ownersOf(await k8s.get(deployment))]).toEqual([theirs.spec, []]);
    await k8s.delete(deployment);
    await olm.reaches(csv, SUCCEEDED);
    await reach("Failed InstallComponentFailed", { name: "unrelated" });
    expect(ownersOf(await k8s.get(deployment))).toEqual(["beacon.v1"]);
  });

  test("a missing CRD is waited for, and its creation wakes the CSV", async ({ expect }) => {
    const required = [{ name: "lenses.test.dev", version: "v1", kind: "Lens" }];
    const nativeAPIs = [{ group: "apps", version: "v1", kind: "Deployment" }];
    const spec = {
      customresourcedefinitions: { required },
      nativeAPIs,
      apiservicedefinitions: { required: nativeAPIs },
    };
    const csv = await (await setUp()).reach(NOT_MET, { ...spec, minKubeVersion: "v1.8.0" });
    expect(csv.status.requirementStatus.map(({ kind, status }) => `${kind} ${status}`)).toEqual([
      ...["APIService Present", "ClusterServiceVersion Present"],
      ...["CustomResourceDefinition NotPresent", "Deployment Present"],
    ]);
    await k8s.create(crdOf("Lens"));
    await olm.reaches(csv, SUCCEEDED);
  });

  test("a copy gets no write and replaces nothing", async ({ expect }) => {
    const { make, reach } = await setUp();
    const metadata = { annotations: { "olm.operatorNamespace": "elsewhere" } };
    const copy = await make({ name: "beacon.v2", replaces: "beacon.v1", metadata });
    expect(await olm.writesAtRest(await reach(SUCCEEDED))).toEqual([]);
    await olm.pass(copy);
    expect(await k8s.get(copy)).toEqual(copy);
  });
});

describe.concurrent("rights", () => {
  test("while creating RBAC is off, none is made, and granting it wakes the CSV", async ({ expect }) => {
    const { namespace, reach, put } = await setUp({ prefix: "off", group: {} });
    const csv = await reach(NOT_MET, { strategy: RIGHTS });
    expect(csv.status.message).toContain("--set cluster-service-version.createRbac=true");
    await put("v1", "ServiceAccount", "beacon");
    await grant({ name: namespace }, [NODES], accountIn(namespace));
    const labels = labelsFor(namespace, { "olm.owner": "another" });
    await grant({ name: "anothers", namespace, labels }, [READ], accountIn(namespace));
    await olm.writesAtRest(csv);
    const [{ dependents }] = (await k8s.get(csv)).status.requirementStatus;
    expect(dependents.map(({ status }) => status)).toEqual(["NotSatisfied", "Satisfied"]);
    const [role] = await grant({ name: "own", namespace }, [READ], accountIn(namespace));
    expect((await olm.reaches(csv, SUCCEEDED)).status.message).toContain("do not extend to all namespaces");
    expect(await olm.rbacOf(csv)).toEqual([]);
    await k8s.delete(role);
    expect(historyOf(await olm.reaches(csv, NOT_MET))).toContain("Failed RequirementsNotMet");
  });

  test("permissions follow the targets, and cleanup takes only what has all three labels", async ({ expect }) => {
    const { namespace, reach, group, account } = await setUp({ group: {} });
    const csv = await reach(SUCCEEDED, { strategy: RIGHTS, ...OWNS_LAMPS });
    const rbacIs = (...expected) =>
      until(`the RBAC to be ${expected}`, async () => `${await olm.rbacOf(csv)}` === `${expected.sort()}`);
    const aggregated = Array(3).fill("ClusterRole");
    const always = [...aggregated, "ClusterRole", "ClusterRoleBinding", "Role home", "RoleBinding home"];
    await rbacIs(...always, "ClusterRole", "ClusterRoleBinding");
    const other = await k8s.namespace();
    await k8s.patch(group, { spec: { selector: { matchLabels: { [namespace]: "target" } } } });
    await olm.reaches(csv, "Failed NoTargetNamespaces");
    const target = { apiVersion: "v1", kind: "Namespace", name: other };
    await k8s.patch(target, { metadata: { labels: { [namespace]: "target" } } });
    await rbacIs(...always, `Role ${other}`, `RoleBinding ${other}`);
    expect((await olm.reaches(csv, SUCCEEDED)).metadata.annotations["olm.targetNamespaces"]).toBe(other);

    const labelled = (name, changes?) => ({ name: `${namespace}-${name}`, labels: labelsFor(namespace, changes) });
    const made = await grant(labelled("by-olm"), [NODES], accountIn(namespace));
    const kind = "ValidatingWebhookConfiguration";
    made.push(await k8s.create({ apiVersion: "admissionregistration.k8s.io/v1", kind, metadata: labelled("hook") }));
    const spared = [crdOf("Lamp")];
    for (const key of Object.keys(labelsFor(namespace))) {
      spared.push(...(await grant(labelled(key, { [key]: "another" }), [NODES], accountIn(namespace))));
    }
    const [{ apiVersion, metadata }] = spared.slice(-2);
    const owner = { apiVersion, kind: "ClusterRole", name: metadata.name, uid: metadata.uid, controller: true };
    spared.push(
      ...(await grant({ ...labelled("controlled"), ownerReferences: [owner] }, [NODES], accountIn(namespace))),
    );
    await k8s.patch(spared[0], { metadata: { labels: labelsFor(namespace) } });
    await k8s.delete(csv);
    await k8s.waitUntilGone(csv);
    for (const object of made) expect(await k8s.get(object)).toBeUndefined();
    for (const object of spared) expect(await k8s.get(object)).toBeDefined();
    expect((await olm.rbacOf(csv)).filter((each) => each.endsWith(other))).toEqual([]);
    await k8s.waitUntilGone(account);
  });

  test("the rules that are read agree with SubjectAccessReviews", async ({ expect }) => {
    const namespace = await k8s.namespace();
    const user = `system:serviceaccount:${namespace}:beacon`;
    const groups = ["system:authenticated", "system:serviceaccounts", `system:serviceaccounts:${namespace}`];
    const rule = (apiGroups, resources, verbs, resourceNames?) => ({ apiGroups, resources, verbs, resourceNames });
    const grants = [
      [namespace, [rule(["*"], ["*/scale"], ["get"])], { kind: "ServiceAccount", name: "beacon" }],
      [namespace, [rule([""], ["pods", "pods/log"], ["*"], ["one"])], { kind: "User", name: user }],
      [namespace, [rule(["*"], ["*"], ["*"])], accountIn("default")],
      [undefined, [rule(["apps"], ["*"], ["list"])], { kind: "Group", name: groups[2] }],
      [undefined, [{ nonResourceURLs: ["/logs/*", "/metrics"], verbs: ["get"] }], accountIn(namespace)],
    ];
    for (const [index, [where, rules, subject]] of grants.entries()) {
      await grant({ name: `${namespace}-${index}`, namespace: where }, rules, subject);
    }
    const context = {
      list: (kind, _selector, options) => k8s.client.list(kind, options),
      read: ({ kind }, name, { namespace }) => k8s.get({ apiVersion: `${RBAC}/v1`, kind, name, namespace }),
    };
    const heldIn = (where) => heldRules({ metadata: { namespace } }, "beacon", where, context);
    const held = { [namespace]: await heldIn(namespace), "": await heldIn("") };
    const questions = fc.record({
      where: fc.constantFrom(namespace, ""),
      verb: fc.constantFrom("get", "list", "*"),
      group: fc.constantFrom("", "apps", "*"),
      target: fc.constantFrom("pods", "pods/log", "pods/scale", "*", "*/scale", "/logs/a", "/logs", "/metrics", "/api"),
      name: fc.constantFrom("", "one", "two"),
    });
    const answers = new Set();
    for (const { where, verb, group, target, name } of fc.sample(questions, { seed: 7, numRuns: 200 })) {
      const [resource, subresource] = target.split("/");
      const attributes = resource
        ? { resourceAttributes: { namespace: where, verb, group, resource, subresource, name } }
        : { nonResourceAttributes: { verb, path: target } };
      const wanted = resource ? rule([group], [target], [verb], [name]) : { verbs: [verb], nonResourceURLs: [target] };
      const body = { spec: { user, groups, ...attributes } };
      const path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
      const ours = covers(held[where], wanted);
      // The server's authorizer follows new bindings with a small delay.
      await until(`the server to answer ${ours} for ${JSON.stringify(attributes)}`, async () => {
        const { status } = await k8s.client.transport.request({ method: "POST", path, body });
        return status.allowed === ours;
      });
      answers.add(ours);
    }
    expect(answers.size).toBe(2);
  });
});

describe.concurrent("replacement", () => {
  /** Every state that an object has had since it was read. */
  async function statesSince({ apiVersion, kind, metadata: { namespace, name, resourceVersion } }) {
    const path = `/${kind === "Deployment" ? "apis" : "api"}/${apiVersion}/namespaces/${namespace}/${kind.toLowerCase()}s`;
    const query = { watch: true, resourceVersion, timeoutSeconds: 2, fieldSelector: `metadata.name=${name}` };
    const events = [];
    for await (const batch of jsonLines(await k8s.client.transport.stream({ path, query }))) events.push(...batch);
    return [...new Set(events.map(({ type, object }) => `${type} ${ownersOf(object)}`))];
  }

  test("the Deployment and the account pass on with no gap, and the new rights come first", async ({ expect }) => {
    const { namespace, reach, deployment, account } = await setUp();
    const old = await reach(SUCCEEDED, { strategy: RIGHTS, ...OWNS_LAMPS });
    const before = [await k8s.get(deployment), await k8s.get(account)];
    const since = await mark(k8s.plane);
    const csv = await reach(SUCCEEDED, { name: "beacon.v2", replaces: "beacon.v1", strategy: RIGHTS, ...OWNS_LAMPS });
    await k8s.waitUntilGone(old);
    expect(Object.keys((await k8s.get(account)).metadata.labels).join()).not.toContain(old.metadata.uid);
    await until("the old rights to go", async () => (await olm.rbacOf(old)).length === 0);
    await k8s.waitFor(account, (live) => ownersOf(live).length === 1);

    const [deployments, accounts] = await Promise.all(before.map(statesSince));
    expect(deployments.filter((state) => state !== "MODIFIED beacon.v1")).toEqual(["MODIFIED beacon.v2"]);
    expect(accounts).toEqual(["MODIFIED beacon.v1,beacon.v2", "MODIFIED beacon.v2"]);
    expect((await k8s.get(deployment)).metadata.labels["olm.owner"]).toBe("beacon.v2");
    const order = (await writes(k8s.plane, { since, namespace })).map(({ resource }) => resource);
    expect(order.lastIndexOf("rolebindings")).toBeLessThan(order.indexOf("deployments"));
    expect(await olm.rbacOf(csv)).toHaveLength(7);
    expect(await olm.writesAtRest(csv)).toEqual([]);
    expect(historyOf(await k8s.get(csv)).join()).not.toContain("Failed");
  });

  test("the old version installs again if its successor is deleted midway", async ({ expect }) => {
    const { reach, deployment } = await setUp();
    const old = await reach(SUCCEEDED, { strategy: RIGHTS });
    const successor = { name: "beacon.v2", replaces: "beacon.v1", strategy: RIGHTS, metadata: UNREADY };
    await k8s.delete(await reach("Installing InstallWaiting", successor));
    await k8s.waitFor(deployment, (live) => `${ownersOf(live)}` === "beacon.v1");
    expect(historyOf(await olm.reaches(old, SUCCEEDED)).join()).toContain("BeingReplaced,Pending NeedsReinstall");
  });

  test("it goes on after the group was lost midway, and through a chain of three", async ({ expect }) => {
    const { namespace, reach, make, group, deployment } = await setUp();
    const first = await reach(SUCCEEDED);
    const second = await reach("Installing InstallWaiting", { name: "v2", replaces: "beacon.v1", metadata: UNREADY });
    const third = await make({ name: "v3", replaces: "v2" });
    await k8s.delete(group);
    for (const csv of [first, second, third]) await olm.reaches(csv, "Failed NoOperatorGroup");
    await k8s.patch(second, { metadata: { annotations: { [UNREADY_ANNOTATION]: null } } });
    await olm.group(namespace);
    await olm.reaches(third, SUCCEEDED);
    for (const csv of [first, second]) await k8s.waitUntilGone(csv);
    expect(ownersOf(await k8s.get(deployment))).toEqual(["v3"]);
  });
});

describe("status", () => {
  test("G4: in every phase, a restart and a resync cause no write", async ({ expect }) => {
    const resting = [
      async () => (await setUp()).reach(SUCCEEDED, { strategy: RIGHTS, ...OWNS_LAMPS }),
      async () => (await setUp({ prefix: "off" })).reach(NOT_MET, { strategy: RIGHTS }),
      async () => (await setUp()).reach("Installing InstallWaiting", { metadata: UNREADY }),
      async () => (await setUp({ group: null })).reach("Failed NoOperatorGroup"),
      async () => (await setUp()).reach("Failed InvalidInstallStrategy", { install: { strategy: "helm" } }),
      async () => (await setUp({ prefix: "off" })).reach("Failed UnsupportedFeature", { webhookdefinitions: [{}] }),
      async () => (await setUp()).reach("Failed InvalidWebhookDescription", { webhookdefinitions: [{ type: "Any" }] }),
      async () =>
        (await setUp()).reach("Failed InstallComponentFailed", {
          strategy: { deployments: [entry("beacon", { name: "Not Valid" })] },
        }),
      async () => {
        const { reach } = await setUp();
        await reach(SUCCEEDED, OWNS_LAMPS);
        return reach("Failed OwnerConflict", { name: "rival", ...OWNS_LAMPS });
      },
      async () => {
        const { reach } = await setUp();
        const old = await reach(SUCCEEDED);
        await reach(NOT_MET, { name: "beacon.v2", replaces: "beacon.v1", minKubeVersion: "9.0.0" });
        return olm.reaches(old, "Replacing BeingReplaced");
      },
      async () => {
        const { reach, put, deployment } = await setUp();
        await k8s.addFinalizer(await put("apps/v1", "Deployment", "beacon", { spec: entry().spec }));
        await k8s.delete(deployment);
        return reach("InstallReady AllRequirementsMet");
      },
      async () => {
        const { reach } = await setUp();
        const old = await reach(SUCCEEDED, { metadata: { finalizers: ["example.com/keep"] } });
        await reach(SUCCEEDED, { name: "beacon.v2", replaces: "beacon.v1" });
        return k8s.waitFor(old, ({ metadata }) => metadata.finalizers.length === 1);
      },
    ];
    const csvs = await Promise.all(resting.map((arrange) => arrange()));
    for (const csv of csvs) expect(await olm.writesAtRest(csv)).toEqual([]);
    await olm.idle();
    const since = await mark(k8s.plane);
    await olm.restart();
    await until("each to be looked at", () => csvs.every(({ metadata }) => olm.lookedAt.has(metadata.uid)));
    await olm.idle();
    for (const csv of csvs) await olm.pass(csv);
    expect((await writes(k8s.plane, { since })).map(describeRequest)).toEqual([]);
    const phases = await Promise.all(csvs.map(async (csv) => (await k8s.get(csv)).status.phase));
    expect(new Set(phases).size).toBe(7);
    expect(csvs.filter(({ metadata }) => olm.braked.has(metadata.namespace))).toEqual([]);
  });

  test("respelt and absent times cause no write, and a real change causes one", async ({ expect }) => {
    const { namespace, reach, put } = await setUp({ prefix: "off" });
    const csv = await reach(NOT_MET, { strategy: RIGHTS });
    await olm.idle();
    const since = await mark(k8s.plane);
    const lastTransitionTime = "2020-01-01T02:00:00.000+02:00";
    await k8s.patchStatus(csv, { lastTransitionTime, lastUpdateTime: null });
    await olm.pass(csv);
    await put("v1", "ServiceAccount", "beacon");
    const { status } = await k8s.waitFor(csv, (live) => live.status.message.includes("lacks"));
    await olm.idle();
    expect((await writes(k8s.plane, { since, namespace })).map(describeRequest)).toEqual([
      "patch clusterserviceversions/beacon.v1/status 200",
    ]);
    expect(status).toMatchObject({ lastTransitionTime, lastUpdateTime: expect.stringMatching(/:\d\dZ$/) });
  });
});
