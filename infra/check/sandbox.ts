import { generateCrd, withCompanions } from "../../shared/crd/index.ts";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import type { Manifest } from "../../shared/kube/objects.ts";
import { install } from "../deploy/install.ts";
import { type Account, type Accounts, createAccounts, signIn } from "../local/accounts.ts";
import { standInCrds, startStandInProvider } from "../local/cluster-api/index.ts";
import { type ControlPlane, type ControlPlaneOptions, startControlPlane } from "../local/control-plane.ts";
import type { StandIn } from "../local/stand-in-loop.ts";
import { startStandInNode } from "../local/stand-in-node.ts";
import { History } from "./history.ts";

/** A throwaway control plane on which functions are installed but not run. */
export interface Sandbox {
  plane: ControlPlane;
  history: History;
  /** The user `unmoor`, who has full rights. `plane.client` is everybody else's. */
  unmoor: Account;
  /** The ServiceAccount that `unmoor manifests` prints for a function, and for those that it derives. */
  printedAccount(fn: FunctionDefinition, ...derived: FunctionDefinition[]): Promise<Account>;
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
  const deployments: Promise<Accounts>[] = [];
  let unmoor: Account | undefined;
  const stop = async (): Promise<void> => {
    await Promise.allSettled([history, ...standIns].map((part) => part.stop()));
    await Promise.allSettled(deployments.map(async (accounts) => (await accounts).close()));
    unmoor?.client.close();
    await plane.stop();
  };
  const printedAccount: Sandbox["printedAccount"] = async (fn, ...derived) => {
    const accounts = createAccounts(plane, [fn, ...derived], String(deployments.length + 1));
    deployments.push(accounts);
    return (await accounts).of(fn.name);
  };
  try {
    standIns.push(await startStandInNode(plane.client, { onError }));
    if (provider) standIns.push(startStandInProvider(plane.client, { onError }));
    unmoor = await signIn(plane, "unmoor");
    await install(unmoor.client, functions);
    return { plane, history, unmoor, printedAccount, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
