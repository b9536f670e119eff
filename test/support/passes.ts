// For tests that run each pass themselves, so that they can look at the cluster between two passes.
import type { TestCluster } from "../../infra/testing/cluster.ts";
import { until } from "../../infra/testing/wait.ts";
import { runPass } from "../../shared/engine/index.ts";
import type { FunctionDefinition } from "../../shared/index.ts";
import { connect, type KubeClient } from "../../shared/kube/client.ts";
import { isDeleting, type KubeObject } from "../../shared/kube/objects.ts";
import { printedRuntime } from "./accounts.ts";
import { type Hook, startProxy } from "./proxy.ts";

export function passesOn(k8s: TestCluster) {
  return {
    /** One pass of any function, such as a later release of the test's own, with its printed rights. */
    passOf: async (fn: FunctionDefinition, { namespace, name }, through?: KubeClient) =>
      runPass(fn, { namespace, name }, await printedRuntime(k8s, fn, through)),

    /** Repeats the pass until the object is gone. */
    async passUntilGone(pass: () => Promise<unknown>, target): Promise<void> {
      let reply: unknown;
      const probe = async () => {
        reply = await pass();
        return !(await k8s.get(target));
      };
      await until("the object to go", probe, { context: () => reply });
    },

    /** A client whose requests go through `hook`. */
    async clientBehind(test: { onTestFinished(end: () => Promise<void>): void }, hook: Hook) {
      const proxy = await startProxy(k8s.plane, hook);
      test.onTestFinished(() => proxy.close());
      return connect({ kubeconfig: proxy.kubeconfig });
    },

    /** Whether this very object is still there, and is not being deleted. */
    async isIntact(object: KubeObject): Promise<boolean> {
      const live = await k8s.get(object);
      return live?.metadata.uid === object.metadata.uid && !isDeleting(live);
    },
  };
}
