import { resolve } from "node:path";
import { generateCrd, withCompanions } from "../../shared/crd/generate.ts";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { connect } from "../../shared/kube/client.ts";
import { describeRef, type Manifest } from "../../shared/kube/objects.ts";
import type { ClusterFlags, SettingFlags } from "../cli/options.ts";
import { printLines } from "../cli/output.ts";
import { FIELD_MANAGER, INSTALLED_LABEL, install } from "../deploy/install.ts";
import { standInCrds, startStandInProvider } from "../local/cluster-api/index.ts";
import { startControlPlane } from "../local/control-plane.ts";
import { standInChildCrds } from "../local/stand-in-kinds.ts";
import type { StandIn } from "../local/stand-in-loop.ts";
import { startStandInNode } from "../local/stand-in-node.ts";
import { runTogether } from "../runtime/run.ts";
import type { Service } from "../runtime/watch.ts";
import { forShell } from "../shell.ts";
import { Reloader } from "./reloader.ts";

type Session = Pick<Service, "flags" | "log" | "stopping"> & { flags: ClusterFlags & SettingFlags };

/** Installs and runs on a local control plane, or on the cluster of an explicit `--kubeconfig`, until stopped. */
export async function develop(sources: readonly string[], session: Session): Promise<void> {
  const { flags, log, stopping } = session;
  const reloader = new Reloader(sources, flags.set);
  const functions = await reloader.load();
  // No stand-ins there: they would take over the Pods and machines of a real cluster.
  if (flags.kubeconfig) {
    return installAndRun({ ...session, functions, client: await connect(flags) }, reloader, flags.kubeconfig);
  }

  const needsProvider = sources.includes("cluster");
  const plane = await startControlPlane({
    crds: [...crdsOf(functions), ...standInChildCrds(functions), ...(needsProvider ? standInCrds : [])],
    crdManager: FIELD_MANAGER,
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
    await installAndRun({ ...session, functions, client, stopping: ended }, reloader, plane.kubeconfig);
    crash.signal.throwIfAborted();
  } finally {
    await Promise.allSettled(standIns.map((standIn) => standIn.stop()));
    await plane.stop();
  }
}

/** Labelled as `install` would have, so that it may update them after a save. */
function crdsOf(functions: readonly FunctionDefinition[]): Manifest[] {
  return functions.flatMap(withCompanions).map((fn) => {
    const crd = generateCrd(fn);
    return { ...crd, metadata: { ...crd.metadata, labels: { ...crd.metadata.labels, [INSTALLED_LABEL]: fn.name } } };
  });
}

/** Runs one version of the functions after another. Each keeps the port of the first. */
async function installAndRun(service: Service, reloader: Reloader, kubeconfig: string): Promise<void> {
  const { log, stopping } = service;
  if (stopping.aborted) return;
  await installAndLog(service);
  let { flags } = service;
  let announce = (): void => printLines([`export KUBECONFIG=${forShell(resolve(kubeconfig))}`]);
  const onListening = (url: string): void => {
    flags = { ...flags, port: Number(new URL(url).port || 80) };
  };
  const onReady = (): void => {
    announce();
    announce = () => log.info("reloaded");
  };
  let functions: Service["functions"] | undefined = service.functions;
  while (functions && !stopping.aborted) {
    const replaced = new AbortController();
    const ended = AbortSignal.any([stopping, replaced.signal]);
    const next: Promise<FunctionDefinition[] | undefined> = nextVersion({ ...service, stopping: ended }, reloader);
    const end = (): void => replaced.abort();
    void next.then(end, end);
    await runTogether({ ...service, functions, flags, stopping: ended, onListening, onReady }).finally(end);
    functions = await next;
  }
}

/** The first saved version that loads and installs. Undefined when stopped. */
async function nextVersion(service: Service, reloader: Reloader): Promise<FunctionDefinition[] | undefined> {
  const { log, stopping } = service;
  for (;;) {
    const files = await reloader.changed(stopping);
    if (stopping.aborted) return undefined;
    log.info("reloading", { files });
    try {
      const functions = await reloader.load();
      await installAndLog({ ...service, functions });
      return functions;
    } catch (error) {
      log.error("cannot reload, so the previous version keeps running", { error });
    }
  }
}

async function installAndLog({ client, functions, log }: Service): Promise<void> {
  for (const { object, outcome, warning, commands } of await install(client, functions)) {
    const written = outcome === "created" || outcome === "updated";
    log[warning ? "warn" : written ? "info" : "debug"]("installing", {
      object: describeRef(object),
      outcome,
      warning,
      commands,
    });
  }
}
