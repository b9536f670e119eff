// The cluster that main.ts has prepared. The tests use only its API server, so that they also run on kind.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { afterAll, beforeAll } from "vitest";
import { TestCluster } from "../../../infra/testing/cluster.ts";
import { until } from "../../../infra/testing/wait.ts";
import { connect } from "../../../shared/kube/client.ts";
import { run } from "../run.ts";

const kubeconfig = process.env.UNMOOR_REAL_KUBECONFIG;
if (!kubeconfig) throw new Error("these tests need a cluster with their images: start them with npm run test:real");

export const SYSTEM = "unmoor-system";
const PATIENCE_MS = 240_000;
export const TIMEOUT = `--timeout=${PATIENCE_MS}ms`;
export const env = { ...process.env, KUBECONFIG: kubeconfig };

export const kubectl = (args: string[], input?: string) => run(["kubectl", ...args], { env, input });
export const helm = (args: string[], input?: string) => run(["helm", ...args, TIMEOUT], { env, input });
export const k8s = Object.assign(new TestCluster(), { client: await connect({ kubeconfig, timeoutMs: 60_000 }) });

export const podsIn = (namespace: string, matchLabels = {}) =>
  k8s.client.list({ group: "", kind: "Pod" }, { namespace, selector: { matchLabels } });

/** Waits long enough for a busy machine. If that fails, it shows the Pods and what unmoor has logged. */
export function eventually<T>(description: string, probe: () => T | Promise<T>) {
  const logs = ["logs", `-n=${SYSTEM}`, "--selector=app.kubernetes.io/name=unmoor", "--prefix", "--tail=15"];
  const context = async () => (await kubectl(["get", "pods", "-A"])) + (await kubectl(logs).catch(String));
  return until(description, probe, { timeout: PATIENCE_MS, context });
}

export const gone = (target) => eventually(`${target.kind} to go`, async () => !(await k8s.get(target)));

/** Waits until every Deployment of unmoor's has only new Pods, all of them ready. */
export async function rolledOut(): Promise<void> {
  await kubectl(["rollout", "status", "deployments", `-n=${SYSTEM}`, TIMEOUT]);
  await eventually("the old Pods to go", async () =>
    (await podsIn(SYSTEM)).every((pod) => !pod.metadata.deletionTimestamp),
  );
}

/** Every change of the objects at these paths while the file's tests run, as watch events. */
export function useHistory(...paths: string[]) {
  const events = [];
  const end = new AbortController();
  beforeAll(async () => {
    for (const path of paths) {
      const { metadata } = await k8s.client.transport.request({ path });
      const url = `${path}?watch=true&resourceVersion=${metadata.resourceVersion}`;
      const watch = spawn("kubectl", ["get", `--raw=${url}`], { env, stdio: ["ignore", "pipe", "inherit"] });
      createInterface(watch.stdout).on("line", (line) => events.push(JSON.parse(line)));
      end.signal.addEventListener("abort", () => watch.kill());
    }
  });
  afterAll(() => end.abort());
  return events;
}

/** One etcd holds every kind, so resource versions put all changes in order. */
export const momentOf = ({ object }): number => Number(object.metadata.resourceVersion);

const namespaces: string[] = [];

export async function newNamespace(): Promise<string> {
  const name = await k8s.namespace();
  namespaces.push(name);
  return name;
}

/** Refuses a cluster that has unmoor. Afterwards it removes the installation, the tests' namespaces and these CRDs. */
export function useEmptyCluster(crds: string[]): void {
  beforeAll(async () => {
    const inChart = ["teardownpolicies", "teardownorders", "clusterteardownorders"].map((name) => `${name}.unmoor.dev`);
    const ours = [...inChart, ...crds].map((name) => `crd/${name}`).concat(`namespace/${SYSTEM}`);
    const found = await kubectl(["get", "--ignore-not-found", "-o=name", ...ours]);
    if (found) throw new Error(`the tests need a cluster without unmoor, and this one has:\n${found}`);
    return async () => {
      await helm(["uninstall", "unmoor", "--ignore-not-found"]);
      await kubectl([
        "delete",
        "--ignore-not-found",
        TIMEOUT,
        ...ours,
        ...namespaces.map((name) => `namespace/${name}`),
      ]);
    };
  });
}
