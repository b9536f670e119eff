import { randomUUID } from "node:crypto";
import { describeRequest, mark, writes } from "../../infra/testing/audit.ts";
import type { TestCluster } from "../../infra/testing/cluster.ts";
import { until } from "../../infra/testing/wait.ts";
import { type Deliver, startWatcher, type Watcher } from "../../infra/watcher/index.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import { runPass } from "../../shared/engine/index.ts";
import { EventType, type Reply, type Trigger } from "../../shared/events/protocol.ts";
import { handleTrigger } from "../../shared/host/dispatch.ts";
import { defineFunction, type FunctionOptions, kinds, z } from "../../shared/index.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { createLogger } from "../../shared/log.ts";
import { printedAccounts } from "./accounts.ts";

/** One kind for all engine tests. Each test gives it a behaviour of its own, in a namespace of its own. */
export const appResource = {
  group: "test.unmoor.dev",
  version: "v1",
  kind: "App",
  // The refinement is not in the CRD, so the server accepts what the function finds invalid.
  spec: z.looseObject({
    value: z
      .string()
      .refine((value) => value !== "invalid", "must not be invalid")
      .default("one"),
  }),
  status: z.object({ value: z.string().optional(), at: z.string().optional() }),
};

export const appCrd = generateCrd(defineFunction({ resource: appResource, reconcile: () => ({}) }));

type Behaviour = Partial<FunctionOptions<typeof appResource.spec, typeof appResource.status>>;

export async function setUpApp(
  cluster: TestCluster,
  test: { onTestFinished(end: () => Promise<void>): void },
  behaviour: Behaviour,
) {
  const namespace = await cluster.namespace();
  const fn = defineFunction({ resource: appResource, owns: [kinds.ConfigMap], reconcile: () => ({}), ...behaviour });
  const accounts = await printedAccounts(cluster, fn);
  const account = accounts.of(fn.name);
  const logs: string[] = [];
  const log = createLogger({ format: "json", stream: { write: (line) => logs.push(line) } });
  const runtimeOn = (client: KubeClient) => ({ reader: client, writer: client, log });
  const events: (Trigger | Reply)[] = [];
  let watcher: Watcher | undefined;
  test.onTestFinished(async () => watcher?.stop());

  const app = {
    fn,
    namespace,
    /** The function's ServiceAccount, with the rights that `unmoor manifests` prints. */
    account,
    /** What the watcher sent and got, for this namespace. */
    events,
    logs,
    ref: (name = "app") => ({ apiVersion: "test.unmoor.dev/v1", kind: "App", namespace, name }),
    object: (kind: keyof typeof kinds, name: string) => {
      const { group, version } = kinds[kind];
      return { apiVersion: group ? `${group}/${version}` : String(version), kind, namespace, name };
    },
    create: (spec = {}, name = "app", metadata = {}) =>
      cluster.create({
        apiVersion: "test.unmoor.dev/v1",
        kind: "App",
        metadata: { namespace, name, ...metadata },
        spec,
      }),
    put: (manifest) => cluster.create({ ...manifest, metadata: { namespace, ...manifest.metadata } }),
    waitFor: (type: string, status = "True", name = "app") =>
      cluster.waitFor(app.ref(name), (object) => {
        const found = conditionOf(object, type);
        return found?.status === status && found.observedGeneration === object.metadata.generation;
      }),
    /** Creates it and waits until it is Ready. */
    async ready(spec = {}, name = "app") {
      await app.create(spec, name);
      return app.waitFor("Ready", "True", name);
    },
    /** One pass, without the watcher. */
    pass: (name = "app", client = account.client) => runPass(fn, { namespace, name }, runtimeOn(client)),
    send: (trigger: Trigger) => handleTrigger([fn], trigger, runtimeOn(account.client)),
    async start(client = account.client) {
      const deliver: Deliver = async (trigger) => {
        if ((trigger.data.namespace ?? namespace) !== namespace) {
          return { ...trigger, id: randomUUID(), inreplyto: trigger.id, type: EventType.reconcileCompleted };
        }
        events.push(trigger);
        const reply = await handleTrigger([fn], trigger, runtimeOn(client));
        events.push(reply);
        return reply;
      };
      watcher = startWatcher({ client: accounts.watcher.client, functions: [fn], deliver, log });
      await watcher.ready;
    },
    async stop() {
      await watcher?.stop();
      watcher = undefined;
    },
    idle: () => until("the watcher to be idle", () => watcher?.isIdle()),
    /** The write requests that unmoor makes in this namespace while `action` runs. */
    async writesDuring(action: () => Promise<unknown>) {
      if (watcher) await app.idle();
      const since = await mark(cluster.plane);
      await action();
      return (await writes(cluster.plane, { since, namespace })).map(describeRequest);
    },
  };
  return app;
}

export function conditionOf(object, type: string) {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}

export function configMap(name: string, data = {}) {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data };
}

export function workload(kind: "Deployment" | "StatefulSet", name: string, container = {}, labels = { app: name }) {
  const template = { metadata: { labels }, spec: { containers: [{ name: "main", image: "example:1", ...container }] } };
  return { apiVersion: "apps/v1", kind, metadata: { name }, spec: { selector: { matchLabels: labels }, template } };
}

export function service(name: string) {
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name },
    spec: { selector: { app: "web" }, ports: [{ port: 80 }] },
  };
}

/** Every label, annotation and finalizer of ours on an object. */
export function marksOf({ metadata: { labels = {}, annotations = {}, finalizers = [] } }) {
  return [...Object.keys(labels), ...Object.keys(annotations), ...finalizers].filter((key) =>
    key.includes("unmoor.dev/"),
  );
}
