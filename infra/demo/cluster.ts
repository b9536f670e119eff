import { randomBytes } from "node:crypto";
import { resolve } from "node:path";
import { generateCrd, withCompanions } from "../../shared/crd/index.ts";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { connect, type KubeClient } from "../../shared/kube/client.ts";
import { ignoreStatus } from "../../shared/kube/errors.ts";
import { describeRef, type KindRef, kindOf, type Manifest, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import { summarize } from "../../shared/text.ts";
import { holdPolicy, install } from "../deploy/index.ts";
import { type AuditEntry, startControlPlane } from "../local/index.ts";
import type { Screen } from "./screen.ts";
import { waitFor } from "./wait.ts";

/** The cluster in which the demo takes place. */
export interface DemoCluster {
  client: KubeClient;
  namespace: string;
  /** The flags that point another unmoor process at it. */
  flags: string[];
  /** Only the local control plane has an audit log. */
  audit?(): Promise<AuditEntry[]>;
}

export interface ExistingCluster {
  kubeconfig: string;
  context?: string;
}

export interface DemoClusterOptions {
  functions: readonly FunctionDefinition[];
  /** The CRDs of the stand-ins. */
  crds: readonly Manifest[];
  screen: Screen;
  signal: AbortSignal;
  /** Registers something to undo at the end. The last is undone first. */
  defer(undo: () => unknown): void;
}

const CRD = { group: "apiextensions.k8s.io", version: "v1", kind: "CustomResourceDefinition" };

function namespaceNamed(name: string): Manifest {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name } };
}

export function kindDefinedBy({ spec }: Manifest): KindRef {
  const { group, names } = spec as { group: string; names: { kind: string } };
  return { group, kind: names.kind };
}

export async function startLocalCluster(options: DemoClusterOptions): Promise<DemoCluster> {
  const { functions, crds, screen, signal, defer } = options;
  const plane = await startControlPlane({
    crds: [...crds, ...functions.flatMap(withCompanions).map((fn) => generateCrd(fn))],
    signal,
    onProgress: (message) => screen.line("note", message),
  });
  defer(() => plane.stop());
  screen.line("note", "installing the hold policy");
  await install(plane.client, functions);
  await plane.client.create(namespaceNamed("demo"));
  const flags = ["--kubeconfig", await plane.kubeconfigFor("unmoor")];
  return { client: plane.client, namespace: "demo", flags, audit: () => plane.audit() };
}

/** Whatever this creates in the user's cluster is removed again, and nothing that was there is changed. */
export async function prepareExistingCluster(
  { kubeconfig, context }: ExistingCluster,
  options: DemoClusterOptions,
): Promise<DemoCluster> {
  const { functions, crds, screen, signal, defer } = options;
  const client = await connect({ kubeconfig, context });
  defer(() => client.close());
  screen.line("note", `using the cluster at ${client.transport.server.origin}`);
  const definitions = [...crds, ...functions.map((fn) => generateCrd(fn))];
  await refuseIfInUse(client, definitions);

  const namespace = `unmoor-demo-${randomBytes(3).toString("hex")}`;
  const created: ObjectRef[] = [];
  defer(async () => {
    if (created.length === 0) return;
    screen.line("note", `removing the namespace ${namespace} and all that the demo installed`);
    await removeAll(client, created);
  });
  const policy = holdPolicy();
  const present = async (manifest: Manifest): Promise<boolean> =>
    !(await client.resource(kindOf(manifest))) || Boolean(await client.get(refTo(manifest)));
  screen.line("note", `installing ${definitions.length} CustomResourceDefinitions and the hold policy`);
  for (const manifest of [...definitions, ...policy, namespaceNamed(namespace)]) {
    signal.throwIfAborted();
    if (!(await present(manifest))) created.push(refTo(await client.create(manifest)));
  }
  const kinds = definitions.map(kindDefinedBy);
  for (const kind of kinds) await waitFor(`${kind.kind} to be served`, () => client.resource(kind), signal);
  defer(() => removeFinalizers(client, kinds, namespace));
  const flags = ["--kubeconfig", resolve(kubeconfig), ...(context ? ["--context", context] : [])];
  return { client, namespace, flags };
}

/** The demo's controllers would act on objects that belong to the real ones. */
async function refuseIfInUse(client: KubeClient, definitions: readonly Manifest[]): Promise<void> {
  const groupOf = (name: string): string => name.replace(/^[^.]*\./, "");
  const groups = definitions.map(({ metadata }) => groupOf(metadata.name));
  const taken = (await client.list(CRD, { metadataOnly: true }))
    .map(({ metadata }) => metadata.name)
    .filter((name) => groups.includes(groupOf(name)));
  if (taken.length === 0) return;
  throw new Error(
    `this cluster already has CustomResourceDefinitions in the API groups that the demo uses (${summarize(taken, 3)}); ` +
      "use an empty cluster, or leave out --kubeconfig for a local one",
  );
}

/** Removes finalizers, which nobody else would after an interruption. No real machine is behind these objects. */
async function removeFinalizers(client: KubeClient, kinds: readonly KindRef[], namespace: string): Promise<void> {
  for (const kind of kinds) {
    for (const object of await client.list(kind, { namespace, metadataOnly: true })) {
      await client.patch(refTo(object), { metadata: { finalizers: null, labels: null } }).catch(ignoreStatus(404));
    }
  }
}

/** The namespace goes first, while its objects' kinds are still served. */
async function removeAll(client: KubeClient, created: readonly ObjectRef[]): Promise<void> {
  const isNamespace = ({ kind }: ObjectRef): boolean => kind === "Namespace";
  for (const batch of [created.filter(isNamespace), created.filter((ref) => !isNamespace(ref))]) {
    for (const ref of batch) await client.delete(ref);
    for (const ref of batch) await waitFor(`${describeRef(ref)} to go`, async () => !(await client.get(ref)));
  }
}
