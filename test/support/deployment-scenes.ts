import { join } from "node:path";
import { afterAll, beforeAll, describe, test } from "vitest";
import queue from "../../docs/examples/queue.ts";
import { builtInFunctions } from "../../functions/index.ts";
import { standInCrds, startStandInProvider } from "../../infra/local/cluster-api/index.ts";
import { sampleCluster } from "../../infra/local/cluster-api/sample.ts";
import type { Target, TestCluster } from "../../infra/testing/index.ts";
import { generateCrd, withCompanions } from "../../shared/crd/generate.ts";
import { defineFunction, kinds, z } from "../../shared/index.ts";
import { isDeleting, type KubeObject, type Manifest } from "../../shared/kube/objects.ts";
import { readManifests } from "../../shared/manifests/index.ts";
import { HOLD_LABEL, progressOf } from "../../shared/stored/index.ts";
import { ROOT, refusals } from "./deployment.ts";
import { startSolrStandIn } from "./solr-stand-in.ts";

/** A settled object. */
interface Scene {
  parent: KubeObject;
  /** The name under which its teardown is recorded, if that is not the function's. */
  recordedAs?: string;
  /** A member of its first stage. */
  first?: Target;
  /** Members of later stages. */
  later?: Target[];
  /** Children that are left to the garbage collector. */
  others?: Target[];
}

interface Stage {
  k8s: TestCluster;
  namespace: string;
  /** Whether the functions may grant rights. */
  granting: boolean;
  ref(apiVersion: string, kind: string, name: string): Target;
  put(apiVersion: string, kind: string, name: string, body: object, metadata?: object): Promise<KubeObject>;
}

const ZOOKEEPER = { group: "zookeeper.pravega.io", version: "v1beta1", kind: "ZookeeperCluster" };
const POLICY = "test/fixtures/deploy/shops.yaml";
const RBAC = "rbac.authorization.k8s.io/v1";

function pods(app: string) {
  const template = { metadata: { labels: { app } }, spec: { containers: [{ name: "main", image: "example:1" }] } };
  return { selector: { matchLabels: { app } }, template };
}

const SCENES: Record<string, (stage: Stage) => Promise<Scene>> = {
  async queue({ k8s, put, ref }) {
    const parent = await put("example.dev/v1", "Queue", "a", { spec: { image: "example:1", workers: 1 } });
    await k8s.waitFor(parent, ({ status }) => status?.readyWorkers === 1);
    return {
      parent,
      first: ref("apps/v1", "Deployment", "a-workers"),
      later: [ref("apps/v1", "StatefulSet", "a-broker")],
    };
  },

  async cluster({ k8s, namespace }) {
    const objects = [];
    for (const manifest of sampleCluster({ namespace, name: "a", workers: 1 }))
      objects.push(await k8s.create(manifest));
    const [infrastructure, , controlPlane, first, parent] = objects;
    await k8s.waitFor(parent, ({ status }) => status?.initialization?.controlPlaneInitialized);
    await k8s.waitFor(first, ({ metadata }) => metadata.ownerReferences);
    return { parent, first, later: [controlPlane, infrastructure] };
  },

  async "cluster-service-version"({ k8s, namespace, granting, put, ref }) {
    await put("operators.coreos.com/v1", "OperatorGroup", "a", { spec: { targetNamespaces: [namespace] } });
    // Rights that the function does not hold itself.
    const permissions = [
      { serviceAccountName: "a", rules: [{ apiGroups: [""], resources: ["secrets"], verbs: ["get"] }] },
    ];
    const rights = granting && { permissions, clusterPermissions: permissions };
    const parent = await put("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "a.v1", {
      spec: {
        installModes: [{ type: "OwnNamespace", supported: true }],
        install: { strategy: "deployment", spec: { deployments: [{ name: "a", spec: pods("a") }], ...rights } },
      },
    });
    await k8s.waitFor(parent, ({ status }) => status?.phase === "Succeeded");
    const selector = { matchLabels: { "olm.owner.namespace": namespace } };
    const [first] = await k8s.client.list(kinds.ClusterRole, { selector });
    if (granting && !first) throw new Error("the ClusterServiceVersion has no ClusterRole");
    return { parent, first, others: [ref("apps/v1", "Deployment", "a")] };
  },

  async "opentelemetry-collector"({ k8s, namespace, granting, put, ref }) {
    const receivers = { otlp: { protocols: { grpc: {} } }, k8s_events: {} };
    const pipelines = { logs: { receivers: Object.keys(receivers), exporters: ["debug"] } };
    const config = { receivers, exporters: { debug: {} }, service: { pipelines } };
    const parent = await put("opentelemetry.io/v1beta1", "OpenTelemetryCollector", "a", { spec: { config } });
    await k8s.waitFor(parent, ({ status }) => status?.scale?.statusReplicas === "1/1");
    const binding = { apiVersion: RBAC, kind: "ClusterRoleBinding", name: `a-${namespace}-collector` };
    return { parent, first: granting ? binding : undefined, others: [ref("apps/v1", "Deployment", "a-collector")] };
  },

  async "teardown-policy"({ k8s, put }) {
    for (const policy of await readManifests([join(ROOT, POLICY)])) await k8s.apply(policy);
    const first = await put("apps/v1", "Deployment", "a", { spec: pods("a") }, { labels: { app: "a" } });
    const database = await put("apps/v1", "StatefulSet", "a-db", { spec: pods("db") });
    const secret = await put("v1", "Secret", "a-credentials", {});
    const parent = await put("v1", "ConfigMap", "a", {}, { labels: { role: "release" } });
    await k8s.waitFor(secret, ({ metadata }) => metadata.finalizers);
    const policy = { apiVersion: "unmoor.dev/v1alpha1", kind: "TeardownPolicy", name: "shops" };
    await k8s.waitFor(policy, ({ status }) => status?.protected && !status.missingRights);
    return { parent, recordedAs: "teardown-policy.shops", first, later: [database] };
  },

  async solrcloud({ k8s, namespace, put, ref }) {
    const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    const dataStorage = { persistent: { reclaimPolicy: "Delete", pvcTemplate: { spec: claim } } };
    const parent = await put("solr.apache.org/v1beta1", "SolrCloud", "a", { spec: { replicas: 1, dataStorage } });
    await k8s.waitFor(parent, ({ status }) => status?.readyReplicas === 1);
    const claims = await k8s.client.list(kinds.PersistentVolumeClaim, { namespace });
    const zookeeper = ref(`${ZOOKEEPER.group}/v1beta1`, ZOOKEEPER.kind, "a-solrcloud-zookeeper");
    return { parent, first: ref("apps/v1", "StatefulSet", "a-solrcloud"), later: [...claims, zookeeper] };
  },
};

/** All of them exist before the garbage collector starts, which would otherwise be slow to learn of them. */
export async function sceneCrds(): Promise<Manifest[]> {
  const builtIn = await Promise.all([...builtInFunctions.values()].map(async (load) => (await load()).default));
  const zookeeper = defineFunction({ resource: { ...ZOOKEEPER, spec: z.looseObject({}) }, reconcile: () => ({}) });
  return [...standInCrds, ...[...builtIn, queue, zookeeper].flatMap(withCompanions).map(generateCrd)];
}

/** Runs the stand-ins that the scenes need. Gives the arguments for `unmoor manifests`, from `beforeAll` hooks on. */
export function useSceneArguments(k8s: TestCluster, granting: boolean): () => string[] {
  let solr: Awaited<ReturnType<typeof startSolrStandIn>>;
  let provider: { stop(): Promise<void> };
  beforeAll(async () => {
    solr = await startSolrStandIn();
    provider = startStandInProvider(k8s.client);
  });
  afterAll(() => Promise.all([solr?.close(), provider?.stop()]));
  const grants = ["cluster-service-version.createRbac=true", "opentelemetry-collector.clusterRBAC=true"];
  return () => [
    ...Object.keys(SCENES).map((name) => (name === "queue" ? "docs/examples/queue.ts" : name)),
    ...[`solrcloud.url=${solr.url}`, ...(granting ? grants : [])].map((setting) => `--set=${setting}`),
    `--policy=${POLICY}`,
  ];
}

/** Each function's object is made, settles and is deleted in each of the ways, by whatever deployment is running. */
export function describeScenes(k8s: TestCluster, granting: boolean, after?: (name: string) => unknown): void {
  describe.for(Object.keys(SCENES))("%s", (name) => {
    afterAll(() => after?.(name));

    async function settle() {
      const namespace = await k8s.namespace();
      const ref = (apiVersion, kind, name) => ({ apiVersion, kind, namespace, name });
      const put = (apiVersion, kind, name, body, metadata = {}) =>
        k8s.create({ apiVersion, kind, metadata: { namespace, name, ...metadata }, ...body });
      const { first, later = [], others = [], ...scene } = await SCENES[name]({ k8s, namespace, granting, ref, put });
      if (first) await k8s.waitFor(first);
      for (const member of later) await k8s.waitFor(member, ({ metadata }) => metadata.labels?.[HOLD_LABEL]);
      return { ...scene, namespace, first, later, all: [...(first ? [first] : []), ...later, ...others] };
    }

    test.concurrent.for(["Background", "Foreground", "Namespace"])(
      "G3: %s deletion keeps the order, and no request is refused",
      async (mode, { expect }) => {
        const { parent, recordedAs = name, namespace, first, later, all } = await settle();
        if (first) await k8s.addFinalizer(first);
        if (mode === "Namespace") await k8s.delete({ apiVersion: "v1", kind: "Namespace", name: namespace });
        else await k8s.delete(parent, mode);
        if (first) {
          await k8s.waitFor(first, isDeleting);
          await k8s.waitFor(parent, (live) => progressOf(live, recordedAs).waiting);
          for (const member of later) expect(isDeleting(await k8s.get(member))).toBe(false);
          await k8s.removeFinalizer(first);
        }
        for (const object of [parent, ...all]) await k8s.waitUntilGone(object);
        expect(await refusals(k8s)).toEqual([]);
      },
    );

    test.concurrent("G6: orphan deletion releases everything and deletes nothing", async ({ expect }) => {
      const { parent, all } = await settle();
      await k8s.delete(parent, "Orphan");
      await k8s.waitUntilGone(parent);
      for (const member of all) {
        const released = await k8s.waitFor(member, ({ metadata }) => !metadata.labels?.[HOLD_LABEL]);
        expect(isDeleting(released)).toBe(false);
      }
      expect(await refusals(k8s)).toEqual([]);
    });
  });
}

export const SCENE_FUNCTIONS = Object.keys(SCENES);
