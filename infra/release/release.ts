import { kinds } from "../../shared/definition/kinds.ts";
import type { Write } from "../../shared/engine/index.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import type { ApiResource } from "../../shared/kube/discovery.ts";
import { hasStatus } from "../../shared/kube/errors.ts";
import {
  describeRef,
  isDeleting,
  type KubeObject,
  type ObjectRef,
  objectKey,
  refTo,
} from "../../shared/kube/objects.ts";
import { HOLD_LABEL, markKey, marksOn } from "../../shared/stored/index.ts";
import { claimsOn, type KnownFunction } from "./claims.ts";
import { definedBy } from "./derived.ts";
import { execute } from "./execute.ts";
import type { Grip } from "./grips.ts";
import { foreignFinalizers, scopeOf } from "./leftovers.ts";
import type { Operation } from "./operation.ts";
import { gripStep, type Mooring, type Plan, planParent, witnessSteps } from "./plan.ts";
import { planAll } from "./plan-all.ts";
import { describeGaps, Survey } from "./survey.ts";

/** Reads only. `functions` are those whose finalizer names are known without asking the cluster. */
export async function prepareRelease(
  client: KubeClient,
  { resource, ref }: { resource: ApiResource; ref: ObjectRef },
  functions: readonly KnownFunction[],
): Promise<Operation> {
  const object = await client.get(ref, { metadataOnly: true });
  const survey = new Survey(client);
  if (object) survey.add(object, resource);
  const namespace = scopeOf(ref);
  // What a policy covers may be anywhere.
  const derived = definedBy(ref, functions);
  await survey.search(({ namespaced }) => (derived || namespaced === Boolean(namespace) ? { namespace } : undefined));
  const gaps = [...survey.gaps.values()];
  if (ref.namespace) await addNamespace(client, ref.namespace, survey);
  // Marks beyond the parent's own namespace are found by their key.
  for (const key of markKeysOf(mooringsOf(ref, object, survey, functions), survey)) {
    await survey.search(() => ({ selector: { matchExpressions: [{ key, operator: "Exists" }] } }));
  }

  const own = mooringsOf(ref, object, survey, functions).map((mooring) => {
    const plan = planParent(mooring, survey);
    if (mooring.parent) addGripsOn(mooring.parent, plan, survey, resource);
    // One that still has its owner goes with it.
    const ownerless = witnessSteps(mooring.ref.uid, survey, (_mark, witness) => !witness.metadata.ownerReferences);
    if (plan.state !== "live") plan.steps.push(...ownerless);
    if (plan.state === "live" && plan.steps.length > 0) plan.notes.push("a running unmoor puts these back");
    if (namespace && !ref.namespace) plan.notes.push(...parentsInside(namespace, survey, functions));
    return plan;
  });
  // The policy goes last, so that an interrupted release leaves it to say what is outstanding.
  const plans = [...(derived ? planAll(survey, [derived], functions) : []), ...own];
  const missed = gaps.length > 0 ? gaps : [...survey.gaps.values()];
  const where = gaps.length > 0 ? "" : " everywhere";
  const warnings =
    missed.length > 0 ? [`holds may remain on what cannot be listed${where}: ${describeGaps(missed)}`] : [];
  if (!object && plans.every(({ steps }) => steps.length === 0)) {
    throw new Error(
      [`${describeRef(ref)} does not exist, and nothing was found that it holds`, ...warnings].join("; "),
    );
  }
  return {
    plans: plans.filter((plan) => plan.steps.length > 0 || plan.state !== "gone"),
    warnings,
    async run() {
      await requireAsShown(client, ref, object);
      for (const plan of plans) await execute(client, plan);
    },
  };
}

/** It tells whether what the parent leaves behind can stay. A tenant may not be allowed to read it. */
async function addNamespace(client: KubeClient, name: string, survey: Survey): Promise<void> {
  try {
    const resource = await client.resource(kinds.Namespace);
    const object = await client.get({ apiVersion: "v1", kind: "Namespace", name }, { metadataOnly: true });
    if (resource && object) survey.add(object, resource);
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
  }
}

/** Whoever points at a stuck namespace is looking for these. */
function parentsInside(namespace: string, survey: Survey, functions: readonly KnownFunction[]): string[] {
  return [...survey.objects.values()]
    .filter((object) => object.metadata.namespace === namespace)
    .filter((object) => claimsOn(object, functions, []).some(({ finalizers }) => finalizers.length > 0))
    .map((object) => `${describeRef(refTo(object))} has a finalizer of unmoor's, and is released by its own name`)
    .sort();
}

/** The object, or if there is none, the former objects of that name that have left marks behind. */
function mooringsOf(
  ref: ObjectRef,
  parent: KubeObject | undefined,
  survey: Survey,
  functions: readonly KnownFunction[],
): Mooring[] {
  if (parent) {
    const { uid } = parent.metadata;
    const grips = survey.grips.get(uid) ?? [];
    return [{ ref: { ...ref, uid }, parent, claims: claimsOn(parent, functions, grips), grips }];
  }
  const marks = [...survey.objects.values()].flatMap(({ metadata }) => marksOn(metadata));
  const uids = marks.filter((mark) => objectKey(mark.parent) === objectKey(ref)).map((mark) => mark.parent.uid);
  return [...new Set(uids)].map((uid) => ({ ref: { ...ref, uid }, claims: [], grips: survey.grips.get(uid) ?? [] }));
}

function markKeysOf(moorings: Mooring[], survey: Survey): Set<string> {
  return new Set(
    moorings.flatMap(({ ref, claims }) => {
      const marks = survey.relativesOf(ref.uid).flatMap(({ metadata }) => marksOn(metadata));
      const names = [...claims, ...marks.filter((mark) => mark.parent.uid === ref.uid)].flatMap(
        (each) => each.function ?? [],
      );
      return names.map((name) => markKey({ function: name, parent: ref }));
    }),
  );
}

/** Adds what other parents have on the object itself. */
function addGripsOn(object: KubeObject, plan: Plan, survey: Survey, { plural }: ApiResource): void {
  const grips = survey.gripsOn(object);
  plan.steps.push(...grips.map(gripStep));
  plan.notes.push(...grips.flatMap(consequencesOf));
  if (object.metadata.labels?.[HOLD_LABEL] === plural && !grips.some(({ hold }) => hold)) {
    plan.steps.push({ object, finalizers: [], hold: true, write: planUnhold });
  }
  // The list was made for a parent, to which these finalizers were somebody else's.
  const removed = new Set(plan.steps.flatMap((step) => step.finalizers));
  const others = plan.leftBehind.filter(
    (each) => each.type !== "finalizer" || each.object?.uid !== object.metadata.uid,
  );
  plan.leftBehind = [...others, ...foreignFinalizers(object, removed)];
}

function consequencesOf({ marker: { parent }, hold, finalizer }: Grip): string[] {
  const whose = `the teardown of ${parent.name ? describeRef(parent) : `the object with uid ${parent.uid}`}`;
  return [
    ...(hold ? [`a cascade may now delete it before its stage in ${whose}`] : []),
    ...(finalizer ? [`${whose} needs it, and has to do without it once it is deleted`] : []),
  ];
}

/** For a hold whose mark is gone altogether. */
function planUnhold(object: KubeObject): Write {
  return { verb: "patch", object, patch: { metadata: { labels: { [HOLD_LABEL]: null } } }, why: "released" };
}

/** Releasing a live object can be undone and releasing a deleted one cannot, so consent to one is not for the other. */
async function requireAsShown(client: KubeClient, ref: ObjectRef, shown: KubeObject | undefined): Promise<void> {
  const now = await client.get(ref, { metadataOnly: true });
  if (!now) return;
  const replaced = now.metadata.uid !== shown?.metadata.uid;
  if (replaced || isDeleting(now) !== isDeleting(shown)) {
    const change = replaced ? "has been replaced by another of that name" : "has been deleted";
    throw new Error(`${describeRef(refTo(now))} ${change} since it was shown, so nothing was changed; look again`);
  }
}
