import { childName } from "../../../shared/definition/names.ts";
import { type JsonObject, mergePatch } from "../../../shared/json.ts";
import { isDeleting, type KubeObject, kindOf } from "../../../shared/kube/objects.ts";
import { CORE } from "./crds.ts";
import { at, ownerTo, recordAt, type Step } from "./step.ts";

export const PRE_TERMINATE_HOOK = `pre-terminate.delete.hook.machine.${CORE}`;
export const CLUSTER_NAME = `${CORE}/cluster-name`;
export const CONTROL_PLANE_LABEL = `${CORE}/control-plane`;

/** Where a Machine's spec refers to provider objects, in the order of their deletion. */
const REFERENCES = ["infrastructureRef", "bootstrap.configRef"];

export function isProvisioned(cluster: KubeObject): boolean {
  return Boolean(
    at(cluster, "status.initialization.infrastructureProvisioned") ?? at(cluster, "status.infrastructureReady"),
  );
}

function isInitialized(cluster: KubeObject): boolean {
  return [at(cluster, "status.conditions"), at(cluster, "status.v1beta2.conditions")]
    .flat()
    .some((condition) => at(condition, "type") === "ControlPlaneInitialized" && at(condition, "status") === "True");
}

/** Turns the templates that a Machine's spec refers to into objects of its own. */
async function cloneTemplates(
  step: Step,
  owner: KubeObject,
  cluster: KubeObject,
  name: string,
  template: JsonObject,
): Promise<JsonObject> {
  let spec = template;
  for (const path of REFERENCES) {
    const reference = recordAt(template, path);
    if (!String(reference.kind).endsWith("Template")) continue;
    const kind = String(reference.kind).replace(/Template$/, "");
    const source = await step.follow(owner, reference);
    if (source && !(await step.follow(owner, { ...reference, kind, name }))) {
      const metadata = { name, labels: { [CLUSTER_NAME]: cluster.metadata.name } };
      await step.create(owner, kindOf(source).group, kind, metadata, recordAt(source, "spec.template.spec"));
    }
    const renamed = path.split(".").reduceRight<JsonObject>((inner, key) => ({ [key]: inner }), { kind, name });
    spec = mergePatch(spec, renamed) as JsonObject;
  }
  return spec;
}

/** Keeps `spec.replicas` Machines for a MachineSet or a control plane, replacing any that somebody deletes. */
export async function scale(
  step: Step,
  owner: KubeObject,
  cluster: KubeObject,
  template: { labels: JsonObject; annotations: JsonObject; spec: JsonObject },
): Promise<void> {
  const { labels, annotations, spec } = template;
  for (const path of REFERENCES) {
    const source = String(at(spec, `${path}.kind`)).endsWith("Template") && (await step.follow(owner, at(spec, path)));
    // Or it would undo an orphan deletion.
    if (source && !isDeleting(cluster)) await step.addOwner(source, ownerTo(cluster, false));
  }
  const length = Number(at(owner, "spec.replicas") ?? 1);
  const wanted = Array.from({ length }, (_, index) => childName(owner, String(index)));
  const machines = step.ownedBy(owner, "Machine");
  await step.delete(machines.filter(({ metadata }) => !wanted.includes(metadata.name)));
  for (const name of wanted.filter((candidate) => !machines.some(({ metadata }) => metadata.name === candidate))) {
    const clusterName = cluster.metadata.name;
    const metadata = { name, annotations, labels: { ...labels, [CLUSTER_NAME]: clusterName } };
    const own = await cloneTemplates(step, owner, cluster, name, spec);
    await step.create(owner, CORE, "Machine", metadata, { ...own, clusterName });
  }
}

async function deleteOwned(step: Step, owner: KubeObject, kind: string): Promise<boolean> {
  const owned = step.ownedBy(owner, kind);
  await step.delete(owned);
  return owned.length === 0;
}

export function machineDeployment(step: Step, deployment: KubeObject, cluster: KubeObject): Promise<void> {
  return step.finalized(deployment, `${CORE}/machinedeployment`, {
    provision() {
      const { replicas = 1, template } = recordAt(deployment, "spec");
      const [set] = step.ownedBy(deployment, "MachineSet");
      if (set) return step.patch(set, { spec: { replicas } });
      const clusterName = cluster.metadata.name;
      const labels = { [CLUSTER_NAME]: clusterName, [`${CORE}/deployment-name`]: childName(deployment) };
      const spec = { clusterName, replicas, selector: { matchLabels: labels }, template };
      return step.create(deployment, CORE, "MachineSet", { name: childName(deployment, "set"), labels }, spec);
    },
    cleanUp: () => deleteOwned(step, deployment, "MachineSet"),
  });
}

export function machineSet(step: Step, set: KubeObject, cluster: KubeObject): Promise<void> {
  return step.finalized(set, `${CORE}/machineset`, {
    provision: () =>
      scale(step, set, cluster, {
        labels: { ...recordAt(set, "spec.template.metadata.labels"), [`${CORE}/set-name`]: childName(set) },
        annotations: recordAt(set, "spec.template.metadata.annotations"),
        spec: recordAt(set, "spec.template.spec"),
      }),
    cleanUp: () => deleteOwned(step, set, "Machine"),
  });
}

async function partsOf(step: Step, owner: KubeObject, spec: unknown): Promise<KubeObject[]> {
  const parts = await Promise.all(REFERENCES.map((path) => step.follow(owner, at(spec, path))));
  return parts.filter((part) => part !== undefined).filter(({ kind }) => !kind.endsWith("Template"));
}

/** Takes the provider objects over from whoever cloned them. */
async function control(step: Step, owner: KubeObject, parts: KubeObject[]): Promise<void> {
  for (const part of parts.filter((candidate) => !isDeleting(candidate))) {
    await step.patch(part, { metadata: { ownerReferences: [ownerTo(owner)] } });
  }
}

export async function machine(step: Step, object: KubeObject, cluster: KubeObject): Promise<void> {
  const { name, labels = {}, annotations = {} } = object.metadata;
  const parts = await partsOf(step, object, object.spec);
  await step.finalized(object, `machine.${CORE}`, {
    async provision() {
      await control(step, object, parts);
      const mayBoot = isProvisioned(cluster) && (CONTROL_PLANE_LABEL in labels || isInitialized(cluster));
      if (!mayBoot || !step.isDone(object, "boot")) return;
      await step.patch(object, { status: { phase: "Running", nodeRef: { name } } });
    },
    async cleanUp() {
      if (Object.keys(annotations).some((key) => key.startsWith(PRE_TERMINATE_HOOK))) return false;
      if (!step.isDone(object, "shut down")) return false;
      await step.delete(parts.slice(0, 1));
      return parts.length === 0;
    },
  });
}

export async function machinePool(step: Step, pool: KubeObject): Promise<void> {
  const parts = await partsOf(step, pool, at(pool, "spec.template.spec"));
  await step.finalized(pool, `machinepool.${CORE}`, {
    provision: () => control(step, pool, parts),
    async cleanUp() {
      await step.delete(parts);
      return parts.length === 0 && step.isDone(pool, "shut down");
    },
  });
}
