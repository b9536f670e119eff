import { childName, children, defineFunction, kinds, stage, z } from "unmoor";

const { Deployment, StatefulSet } = kinds;

function pods(name: string, image: string, replicas: number) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name: "main", image }] } };
  return { metadata: { name }, spec: { replicas, selector: { matchLabels: labels }, template } };
}

export default defineFunction({
  resource: {
    group: "example.dev",
    version: "v1",
    kind: "Queue",
    spec: z.object({ image: z.string(), workers: z.int().min(0).default(2) }),
    status: z.object({ readyWorkers: z.int() }),
  },
  owns: [Deployment, StatefulSet],
  reconcile(queue) {
    const workers = childName(queue, "workers");
    return {
      children: [
        { apiVersion: "apps/v1", kind: "StatefulSet", ...pods(childName(queue, "broker", 52), "redis:8", 1) },
        { apiVersion: "apps/v1", kind: "Deployment", ...pods(workers, queue.spec.image, queue.spec.workers) },
      ],
      status: (live) => ({ readyWorkers: live(Deployment, workers)?.status?.readyReplicas ?? 0 }),
    };
  },
  // The broker stays until the last worker Pod is gone, also under `kubectl delete --cascade=foreground`.
  teardown: () => [stage("workers", children(Deployment)), stage("broker", children(StatefulSet))],
});
