import type { KubeObject } from "../../shared/kube/objects.ts";
import { type Arena, inParallel, NAMESPACE, WIDGETS } from "./arena.ts";
import { bareClient } from "./bare-client.ts";

export interface Contender {
  /** Keeps it from working until `resume`, so that the driver's own requests are not part of the time. */
  pause(): void;
  /** These Widgets have been created, or deleted. A contender that watches needs no telling. */
  resume(widgets: KubeObject[]): Promise<unknown>;
}

const PARTS = ["worker-a", "worker-b", "control"];
const CONFIG_MAPS = `/api/v1/namespaces/${NAMESPACE}/configmaps`;

/** The nine writes that a Widget's life cannot do without, with no read, no watch and no precondition. */
async function floor({ kubeconfig }: Arena): Promise<Contender> {
  const send = await bareClient(kubeconfig);
  const patch = (path: string, body: unknown) => send("PATCH", `${WIDGETS}/${path}`, body);
  const converge = async ({ apiVersion, kind, metadata: { name, uid }, spec }: KubeObject) => {
    await patch(name, { metadata: { finalizers: ["bench.unmoor.dev/floor"] } });
    const ownerReferences = [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }];
    for (const part of PARTS) {
      const body = { metadata: { name: `${name}-${part}`, ownerReferences }, data: spec };
      await send("POST", CONFIG_MAPS, body);
    }
    const lastTransitionTime = new Date().toISOString();
    const conditions = [{ type: "Ready", status: "True", reason: "Reconciled", message: "", lastTransitionTime }];
    await patch(`${name}/status`, { status: { observedGeneration: 1, conditions } });
  };
  const tearDown = async ({ metadata: { name } }: KubeObject) => {
    for (const part of PARTS) await send("DELETE", `${CONFIG_MAPS}/${name}-${part}`);
    await patch(name, { metadata: { finalizers: null } });
  };
  return {
    pause() {},
    resume: (widgets) => inParallel(widgets, (one) => (one.metadata.deletionTimestamp ? tearDown(one) : converge(one))),
  };
}

function signalled({ processes }: Arena): Contender {
  const send = (signal: NodeJS.Signals) => processes.map(({ child }) => child.kill(signal));
  return { pause: () => void send("SIGSTOP"), resume: async () => send("SIGCONT") };
}

export const contenders = {
  floor,
  async run(arena: Arena): Promise<Contender> {
    await arena.start("run");
    return signalled(arena);
  },
  async "watch + serve"(arena: Arena, ...watchFlags: string[]): Promise<Contender> {
    const { url } = await arena.start("serve", "--port", "0");
    await arena.start("watch", "--sink", url, ...watchFlags);
    return signalled(arena);
  },
};

export type ContenderName = keyof typeof contenders;
