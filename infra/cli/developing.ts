import { resolve } from "node:path";
import { generateCrd, withCompanions } from "../../shared/crd/generate.ts";
import { connect } from "../../shared/kube/client.ts";
import { describeRef } from "../../shared/kube/objects.ts";
import { install } from "../deploy/install.ts";
import { forShell } from "../deploy/shell.ts";
import { standInCrds, startStandInProvider } from "../local/cluster-api/index.ts";
import { startControlPlane } from "../local/control-plane.ts";
import { standInChildCrds } from "../local/stand-in-kinds.ts";
import type { StandIn } from "../local/stand-in-loop.ts";
import { startStandInNode } from "../local/stand-in-node.ts";
import { loadFunctions } from "./load.ts";
import type { ClusterFlags, SettingFlags } from "./options.ts";
import { printLines } from "./output.ts";
import { runTogether } from "./running.ts";
import type { Service } from "./watching.ts";

type Session = Pick<Service, "flags" | "log" | "stopping"> & { flags: ClusterFlags & SettingFlags };

/** Installs and runs on a local control plane, or on the cluster of an explicit `--kubeconfig`, until stopped. */
export async function develop(sources: readonly string[], session: Session): Promise<void> {
  const { flags, log, stopping } = session;
  const functions = await loadFunctions(sources, flags.set);
  // No stand-ins there: they would take over the Pods and machines of a real cluster.
  if (flags.kubeconfig) return installAndRun({ ...session, functions, client: await connect(flags) }, flags.kubeconfig);

  const needsProvider = sources.includes("cluster");
  const plane = await startControlPlane({
    crds: [
      ...functions.flatMap(withCompanions).map(generateCrd),
      ...standInChildCrds(functions),
      ...(needsProvider ? standInCrds : []),
    ],
    onProgress: (step) => log.info("starting the control plane", { step }),
    signal: stopping,
  });
  const crash = new AbortController();
  void plane.crashed.then((error) => crash.abort(error));
  const standIns: StandIn[] = [];
  try {
    const onError = (error: unknown): void => log.warn("a stand-in could not act", { error });
    standIns.push(await startStandInNode(plane.client, { onError }));
    if (needsProvider) standIns.push(startStandInProvider(plane.client, { onError }));
    const client = await connect({ kubeconfig: await plane.kubeconfigFor("unmoor") });
    const ended = AbortSignal.any([stopping, crash.signal]);
    await installAndRun({ ...session, functions, client, stopping: ended }, plane.kubeconfig);
    crash.signal.throwIfAborted();
  } finally {
    await Promise.allSettled(standIns.map((standIn) => standIn.stop()));
    await plane.stop();
  }
}

async function installAndRun(service: Service, kubeconfig: string): Promise<void> {
  const { client, functions, log, stopping } = service;
  if (stopping.aborted) return;
  for (const { object, outcome, warning, commands } of await install(client, functions)) {
    const written = outcome === "created" || outcome === "updated";
    log[warning ? "warn" : written ? "info" : "debug"]("installing", {
      object: describeRef(object),
      outcome,
      warning,
      commands,
    });
  }
  await runTogether({ ...service, onReady: () => printLines([`export KUBECONFIG=${forShell(resolve(kubeconfig))}`]) });
}
