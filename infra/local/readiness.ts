import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import type { KubeClient } from "../../shared/kube/client.ts";
import { type KubeObject, type Manifest, refTo } from "../../shared/kube/objects.ts";
import { messageOf } from "../../shared/text.ts";
import type { Program } from "./supervisor.ts";

/** Generous, because a loaded machine is slow rather than broken. A program that ends is noticed at once. */
const PATIENCE_MS = 100_000;

export interface Waiting {
  /** Those that must keep running. The last is the one being waited for. */
  programs: Program[];
  signal?: AbortSignal;
}

/** Repeats `probe` until it gives something truthy. `goal` completes the sentence "etcd did not ...". */
export async function waitUntil(goal: string, { programs, signal }: Waiting, probe: () => unknown): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    signal?.throwIfAborted();
    for (const program of programs) if (program.exit) throw program.failure(program.exit.how);
    let reason = "";
    try {
      if (await probe()) return;
    } catch (error) {
      reason = ` (${messageOf(error)})`;
    }
    if (Date.now() > deadline)
      throw programs.at(-1)?.failure(`did not ${goal} within ${PATIENCE_MS / 1000} s${reason}`);
    await delay(100);
  }
}

interface Definition extends KubeObject {
  spec: { group: string; names: { kind: string }; versions: { name: string; served: boolean }[] };
  status?: { conditions?: { type: string; status: string; message?: string }[] | null };
}

/** Returns once discovery lists them, which is where the garbage collector looks. */
export async function installCrds(
  client: KubeClient,
  crds: readonly Manifest[],
  waiting: Waiting,
  fieldManager?: string,
): Promise<void> {
  for (const crd of crds) await client.apply(crd, { fieldManager });
  for (const crd of crds) {
    let conflict: string | undefined;
    await waitUntil(`serve ${crd.metadata.name}`, waiting, async () => {
      const { spec, status } = (await client.get(refTo(crd))) as Definition;
      const condition = (type: string) => status?.conditions?.find((entry) => entry.type === type);
      if (condition("NamesAccepted")?.status === "False") conflict = condition("NamesAccepted")?.message;
      if (conflict) return true;
      if (condition("Established")?.status !== "True") return false;
      const served = spec.versions.some((version) => version.served);
      return !served || client.resource({ group: spec.group, kind: spec.names.kind });
    });
    if (conflict) throw new Error(`cannot install ${crd.metadata.name}: ${conflict}`);
  }
}

/** The controller manager has no port to ask, and what counts is that its controllers act. */
export async function waitForControllers(client: KubeClient, waiting: Waiting): Promise<void> {
  const account = { apiVersion: "v1", kind: "ServiceAccount", namespace: "default", name: "default" };
  await waitUntil("create the default ServiceAccount", waiting, () => client.get(account));
  const type = { apiVersion: "v1", kind: "ConfigMap" };
  const ownerReferences = [{ ...type, name: "absent", uid: randomUUID() }];
  const garbage = { ...type, metadata: { namespace: "kube-system", name: "unmoor-garbage", ownerReferences } };
  await client.create(garbage);
  await waitUntil("collect garbage", waiting, async () => !(await client.get(refTo(garbage))));
}
