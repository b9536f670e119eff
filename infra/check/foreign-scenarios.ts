import { mergePatch, valueAt } from "../../shared/json.ts";
import { hasStatus } from "../../shared/kube/errors.ts";
import { isDeleting, type KubeObject, kindOf, type Manifest, objectKey, refTo } from "../../shared/kube/objects.ts";
import { Ending } from "./ending.ts";
import { NotApplicable, Violation } from "./guarantees.ts";
import { nameOf } from "./order.ts";
import { moved } from "./sample.ts";
import type { Baseline, Scenario } from "./scenario.ts";
import type { Trial } from "./trial.ts";

/** Lives among other people's objects, which look like the function's own but have none of their labels. */
export function foreignScenarios({ survey, namespace }: Baseline): Scenario[] {
  const members = new Set(survey.steps.flatMap((step) => step.members.map(({ ref }) => ref.uid)));
  const local = survey.objects.filter(({ metadata }) => metadata.namespace === namespace);
  const children = local.filter((object) => survey.children.includes(object));
  // A custom object may belong to the parent by its spec alone, and then so would its copy.
  const lookalikes = local.filter(
    (each) => children.includes(each) || (members.has(each.metadata.uid) && isBuiltIn(each)),
  );
  const among = (trial: Trial, manifests: Manifest[]): Promise<void> =>
    liveAmong(trial, moved(manifests, namespace, trial.scene.namespace));
  return [
    {
      name: "foreign/same-name",
      async run(trial) {
        if (children.length === 0) throw new NotApplicable("the object has no children in its namespace");
        await among(
          trial,
          children.map((child) => copyOf(child, child.metadata.name)),
        );
      },
    },
    {
      name: "foreign/same-kind",
      run: (trial) =>
        among(trial, [
          ...["ConfigMap", "Secret"].map((kind) => ({ apiVersion: "v1", kind, metadata: { name: "bystander" } })),
          ...lookalikes.map((object, index) => copyOf(object, `bystander-${index + 1}`)),
        ]),
    },
  ];
}

function isBuiltIn(object: KubeObject): boolean {
  return /^[^.]*$|\.k8s\.io$/.test(kindOf(object).group);
}

function copyOf(object: KubeObject, name: string): Manifest {
  const copy = { ...object, metadata: { name }, status: undefined };
  if (object.kind === "Service") return { ...copy, spec: { ports: [{ port: 80 }] } };
  if (!isBuiltIn(object) || !valueAt(object, ["spec", "selector"])) return copy;
  // One that selects the same Pods says that it is meant for this object.
  const labels = { bystander: name.slice(0, 63).replace(/\W+$/, "") };
  const has = (field: string): boolean => valueAt(object, ["spec", field]) !== undefined;
  const bare = mergePatch(copy, { spec: { selector: null, ...(has("template") && { template: { metadata: null } }) } });
  const spec = {
    // A Job gets its selector from the server.
    ...(object.kind !== "Job" && { selector: { matchLabels: labels } }),
    ...(has("replicas") && { replicas: 0 }),
    ...(has("template") && { template: { metadata: { labels } } }),
  };
  return mergePatch(bare, { spec }) as Manifest;
}

async function liveAmong(trial: Trial, manifests: Manifest[]): Promise<void> {
  const { scene } = trial;
  await scene.prepare();
  const foreign: KubeObject[] = [];
  const refused = (error: unknown): never => {
    throw hasStatus(error, 400, 403, 422) ? new NotApplicable(`a lookalike cannot be made: ${error.said}`) : error;
  };
  for (const manifest of manifests) foreign.push(await scene.put(manifest).catch(refused));
  const requireUntouched = async (): Promise<undefined> => {
    for (const ref of foreign.map(refTo)) {
      const live = await scene.admin.get(ref, { metadataOnly: true });
      const deleted = !live || live.metadata.uid !== ref.uid || isDeleting(live);
      if (!deleted && !scene.touched.has(objectKey(ref))) continue;
      const fate = deleted ? "deleted" : "changed";
      throw new Violation("G6", `somebody else's ${nameOf(ref)} was ${fate} during the ${trial.phase}`);
    }
  };
  const rest = (): Promise<void> =>
    trial.drive(async (_last, quietMs) => {
      await requireUntouched();
      return quietMs < 400 ? new Violation("G4", "it never came to rest") : undefined;
    });
  await scene.create();
  await rest();
  trial.enter("update");
  await scene.update();
  await rest();
  const ending = await Ending.prepare(trial, "background");
  await ending.begin();
  await ending.finish("G6", requireUntouched);
}
