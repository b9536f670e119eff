// The models of the garbage collector, the namespace controller and the hold policy. A controller is a function from
// the objects to the requests that it could send now. It always sees them as they are, but may take any time to act.
import { isDeleting, refTo } from "../../shared/kube/objects.ts";

export const CONTROLLERS = { "garbage collector": collectGarbage, "namespace controller": emptyNamespace };

function collectGarbage(objects) {
  return objects.flatMap((object) => {
    const { uid, ownerReferences = [] } = object.metadata;
    const referenceFrom = ({ metadata }) => metadata.ownerReferences?.find((owner) => owner.uid === uid);
    const dependents = objects.filter(referenceFrom);
    if (isWaitingOn(object, "orphan")) {
      if (dependents.length === 0) return without(object, "finalizers", "orphan");
      return dependents.map((dependent) => without(dependent, "ownerReferences", referenceFrom(dependent)));
    }
    if (isWaitingOn(object, "foregroundDeletion")) {
      const blocked = dependents.some((dependent) => referenceFrom(dependent).blockOwnerDeletion);
      return blocked ? [] : without(object, "finalizers", "foregroundDeletion");
    }
    const isKeptBy = (reference) =>
      objects.some((owner) => owner.metadata.uid === reference.uid && !isWaitingOn(owner, "foregroundDeletion"));
    const garbage = ownerReferences.length > 0 && !ownerReferences.some(isKeptBy);
    return garbage && !isDeleting(object) && !isHeld(object) ? deletionOf(object) : [];
  });
}

/** It deletes each kind in the order of the names, and gives up on a kind at the first object that it is denied. */
function emptyNamespace(objects) {
  const namespace = objects.find((object) => object.kind === "Namespace" && isDeleting(object));
  if (!namespace) return [];
  const content = objects.filter((object) => object !== namespace);
  if (content.length === 0) return [{ method: "patch", args: [refTo(namespace), { spec: null }] }];
  return [...new Set(content.map(({ kind }) => kind))].flatMap((kind) => {
    const next = content.find((object) => object.kind === kind && (isHeld(object) || !isDeleting(object)));
    return next && !isHeld(next) ? deletionOf(next) : [];
  });
}

/** Whether the hold policy denies both controllers the deletion of an object. */
function isHeld({ apiVersion, kind, metadata: { labels = {}, annotations = {}, finalizers = [] } }) {
  const byLabel =
    labels["unmoor.dev/hold"] === `${kind.toLowerCase()}s` &&
    Object.keys(labels).some((key) => annotations[key]?.includes('"held":true'));
  const byFinalizer = apiVersion.startsWith("rbac.") && finalizers.some((name) => name.startsWith("hold.unmoor.dev/"));
  return byLabel || byFinalizer;
}

function isWaitingOn(object, finalizer) {
  return isDeleting(object) && object.metadata.finalizers?.includes(finalizer);
}

function deletionOf(object) {
  return { method: "delete", args: [refTo(object), { propagation: "Background" }] };
}

function without(object, field, unwanted) {
  const metadata = { [field]: object.metadata[field].filter((item) => item !== unwanted) };
  return { method: "patch", args: [refTo(object), { metadata }, { fieldManager: "kube-controller-manager" }] };
}
