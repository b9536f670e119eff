import cluster from "../../functions/cluster/index.ts";
import clusterServiceVersion from "../../functions/cluster-service-version/index.ts";
import collector from "../../functions/opentelemetry-collector/index.ts";
import solrcloud from "../../functions/solrcloud/index.ts";
import { messageOf } from "../../shared/text.ts";
import type { ClusterFlags } from "../cli/flags.ts";
import { printWarning } from "../cli/output.ts";
import { standInCrds, startStandInProvider } from "../local/cluster-api/index.ts";
import { borrowedVenue, kindDefinedBy, localVenue, type VenueOptions } from "./cluster.ts";
import { foregroundWithStuckWorker, provision, teardownWithCrash } from "./cluster-scenes.ts";
import { Tap } from "./event-proxy.ts";
import { noHotLoop, noMissingInput, noRecreation, noRefusedDelete } from "./failure-scenes.ts";
import { narrateEvents } from "./narration.ts";
import { Processes, type Started } from "./processes.ts";
import { startRecorder } from "./recorder.ts";
import type { Demo, Finding, Scene } from "./scene.ts";
import { Screen } from "./screen.ts";
import { until } from "./until.ts";

const OPENING: readonly Scene[] = [provision, teardownWithCrash];
/** These count requests in the audit log, which only the local control plane has. */
const FAILURES: readonly Scene[] = [
  foregroundWithStuckWorker,
  noRecreation,
  noHotLoop,
  noMissingInput,
  noRefusedDelete,
];
const SHOWN_KINDS = ["MachineDeployment", "MachineSet", "Machine", "KubeadmControlPlane", "DevCluster"];
/** Slow enough to follow. */
const PROVIDER_DELAY_MS = 700;

async function setUp(flags: ClusterFlags, options: VenueOptions, onCrash: (error: Error) => void): Promise<Demo> {
  const { functions, screen, signal, defer } = options;
  const { kubeconfig } = flags;
  screen.heading(kubeconfig ? "Your cluster" : "A real control plane on loopback");
  const venue = await (kubeconfig ? borrowedVenue({ ...flags, kubeconfig }, options) : localVenue(options));
  const { client, namespace } = venue;

  const provider = startStandInProvider(client, { namespace, delayMs: PROVIDER_DELAY_MS });
  defer(() => provider.stop());
  screen.line("note", "a stand-in plays Cluster API's other controllers; no machine is real");

  const shown = standInCrds.map(kindDefinedBy).filter(({ kind }) => SHOWN_KINDS.includes(kind));
  const kinds = [...shown, { group: cluster.resource.group, kind: cluster.resource.kind }];
  const resources = await Promise.all(kinds.map((kind) => until(kind.kind, () => client.resource(kind), signal)));
  const recorder = await startRecorder(client, resources, namespace, (change, kind, name) =>
    screen.line("object", `${change.padEnd(8)} ${kind} ${name}`),
  );
  defer(() => recorder.stop());

  const tap = new Tap(narrateEvents(screen));
  const sink = await tap.listen();
  defer(() => tap.close());
  const processes = new Processes(signal, onCrash);
  defer(() => processes.stop());
  const names = functions.map(({ name }) => name);
  let served: Started | undefined;
  const host: Demo["host"] = {
    url: () => tap.target,
    kill: async () => served?.kill(),
    async start() {
      served = await processes.start("serve", [...names, ...venue.flags]);
      tap.target = served.url;
    },
  };
  await Promise.all([host.start(), processes.start("watch", [...names, ...venue.flags, "--sink", sink])]);
  screen.line("note", `two processes talk CloudEvents over HTTP: unmoor watch and unmoor serve`);
  return { ...venue, screen, tap, recorder, host, until: (what, probe) => until(what, probe, signal) };
}

/** Plays every scene, and undoes everything however it ends. */
export async function runDemo(flags: ClusterFlags, interrupted: AbortSignal): Promise<void> {
  const screen = new Screen();
  const crashed = new AbortController();
  const signal = AbortSignal.any([interrupted, crashed.signal]);
  const undos: (() => unknown)[] = [];
  const defer = (undo: () => unknown): void => void undos.unshift(undo);
  try {
    const functions = flags.kubeconfig ? [cluster] : [cluster, collector, clusterServiceVersion, solrcloud];
    const options = { functions, crds: standInCrds, screen, signal, defer };
    const demo = await setUp(flags, options, (error) => crashed.abort(error));
    const findings: Finding[] = [];
    for (const scene of [...OPENING, ...(demo.audit ? FAILURES : [])]) {
      screen.detailed = OPENING.includes(scene);
      screen.heading(scene.title);
      const finding = await scene.play(demo);
      if (finding) findings.push(finding);
    }
    if (findings.length > 0) screen.heading("The classic failures, and what happened instead");
    for (const [failure, observed] of findings) screen.line("check", `${failure.padEnd(19)}${observed}`);
  } finally {
    for (const undo of undos) {
      try {
        await undo();
      } catch (error) {
        printWarning(`could not clean up: ${messageOf(error)}`);
        process.exitCode = 1;
      }
    }
  }
  screen.heading("To try it yourself: npx unmoor dev cluster");
}
