import { describeRef, isDeleting, type KubeObject, refTo } from "../../shared/kube/objects.ts";
import { marksOn } from "../../shared/stored/index.ts";
import { type Claim, claimsOn, isSameFunction, isUpstreamName, type KnownFunction, wasSetByUs } from "./claims.ts";
import { withDerived } from "./derived.ts";
import { isOfFunction } from "./grips.ts";
import { type Mooring, type Plan, planParent, witnessSteps } from "./plan.ts";
import type { Survey } from "./survey.ts";

/** The release of every object of the functions named, and of those that they derive. */
export function planAll(survey: Survey, given: readonly string[], functions: readonly KnownFunction[]): Plan[] {
  const names = withDerived(survey, given, functions);
  const parents = new Map<string, Mooring["ref"]>();
  for (const { metadata } of survey.objects.values()) {
    for (const { parent } of marksOn(metadata)) parents.set(parent.uid, parent);
  }
  for (const [uid, [grip]] of survey.grips) if (grip && !parents.has(uid)) parents.set(uid, grip.marker.parent);
  for (const [uid, object] of survey.objects) {
    if (object.metadata.finalizers?.length || parents.has(uid)) parents.set(uid, { ...refTo(object), uid });
  }

  const plans = [...parents.values()].map((ref) => {
    const parent = survey.objects.get(ref.uid);
    const grips = (survey.grips.get(ref.uid) ?? []).filter(({ marker }) => names.some((n) => isOfFunction(marker, n)));
    const claims = (parent ? claimsOn(parent, functions, grips) : []).filter((claim) =>
      names.some((name) => claim.function && isSameFunction(claim.function, name)),
    );
    const shared = parent ? claims.filter((claim) => mayBeUpstreams(parent, claim, survey)) : [];
    const plan = planParent({ ref, parent, claims: claims.filter((claim) => !shared.includes(claim)), grips }, survey);
    for (const name of shared.flatMap((claim) => claim.finalizers)) {
      plan.notes.push(
        `${name} stays: unmoor did not set it, and the controller that did may be at work; "unmoor release" removes it`,
      );
    }
    const witnesses = witnessSteps(ref.uid, survey, (mark) => names.includes(mark.function));
    if (shared.length === 0) plan.steps.push(...witnesses);
    return plan;
  });
  return plans
    .filter(({ steps, notes }) => steps.length + notes.length > 0)
    .sort((a, b) => describeRef(a.object).localeCompare(describeRef(b.object)));
}

/** Upstream's controller puts its finalizer back on a live object. On a deleted one, its teardown would be lost. */
function mayBeUpstreams(parent: KubeObject, { finalizers }: Claim, survey: Survey): boolean {
  return (isDeleting(parent) || survey.isDoomed(parent)) && !isOurDoing(parent, finalizers);
}

export function isOurDoing(object: KubeObject, finalizers: string[]): boolean {
  return finalizers.every((name) => !isUpstreamName(name) || wasSetByUs(object, name));
}
