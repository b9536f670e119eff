import { generateCrd, withCompanions } from "../../shared/crd/index.ts";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { connect, type KubeClient } from "../../shared/kube/client.ts";
import type { Manifest } from "../../shared/kube/objects.ts";
import { install } from "../deploy/install.ts";
import { standInCrds, startStandInProvider } from "../local/cluster-api/index.ts";
import { type ControlPlane, type ControlPlaneOptions, startControlPlane } from "../local/control-plane.ts";
import type { StandIn } from "../local/stand-in-loop.ts";
import { startStandInNode } from "../local/stand-in-node.ts";
import { History } from "./history.ts";

/** A throwaway control plane on which functions are installed but not run. */
export interface Sandbox {
  plane: ControlPlane;
  /** The function's client. `plane.client` is everybody else's. */
  client: KubeClient;
  history: History;
  stop(): Promise<void>;
}

export interface SandboxOptions extends ControlPlaneOptions {
  /** Adds the stand-in Cluster API provider. */
  provider?: boolean;
  onError?: (error: unknown) => void;
}

export async function startSandbox(
  functions: readonly FunctionDefinition[],
  options: SandboxOptions = {},
): Promise<Sandbox> {
  const { provider, onError, crds = [] } = options;
  const all = [...functions.flatMap(withCompanions).map(generateCrd), ...(provider ? standInCrds : []), ...crds];
  const byName = new Map<string, Manifest>(all.map((crd) => [crd.metadata.name, crd]));
  const plane = await startControlPlane({ ...options, crds: [...byName.values()] });
  const history = new History(plane.client);
  const standIns: StandIn[] = [];
  let client: KubeClient | undefined;
  const stop = async (): Promise<void> => {
    await Promise.allSettled([history, ...standIns].map((part) => part.stop()));
    client?.close();
    await plane.stop();
  };
  try {
    standIns.push(await startStandInNode(plane.client, { onError }));
    if (provider) standIns.push(startStandInProvider(plane.client, { onError }));
    client = await connect({ kubeconfig: await plane.kubeconfigFor("unmoor"), timeoutMs: 60_000 });
    await install(client, functions);
    return { plane, client, history, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
