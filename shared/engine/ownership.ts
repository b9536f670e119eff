import { childName } from "../definition/names.ts";
import { digest } from "../json.ts";
import {
  controllerOf,
  type KubeObject,
  kindKey,
  kindOf,
  type Manifest,
  type ObjectRef,
  type OwnerReference,
  objectKey,
  refTo,
} from "../kube/objects.ts";
import { memoized } from "../memo.ts";
import { appliedBy } from "./managed-fields.ts";
import { type Marker, markKey, markOf, marksOn } from "./marks.ts";

/**
 * One field manager for each parent name. Parents that share a child then leave each other's fields alone, and a parent
 * that is made again knows its children even after an orphan deletion took every mark off.
 */
export const managerOf = memoized(
  ({ function: name, parent }: Marker): string => `unmoor-${digest([name, parent.namespace ?? "", parent.name], 10)}`,
);

export function ownerReferenceTo({ apiVersion, kind, name, uid }: Marker["parent"], controls: boolean): OwnerReference {
  return { apiVersion, kind, name, uid, ...(controls ? { controller: true, blockOwnerDeletion: true } : {}) };
}

/** The garbage collector deletes an object whose owner is in another namespace, so such references are never set. */
export function canOwn(parent: ObjectRef, child: ObjectRef): boolean {
  return !parent.namespace || parent.namespace === child.namespace;
}

export function isOwnedBy(object: KubeObject, { parent }: Marker): boolean {
  return object.metadata.ownerReferences?.some(({ uid }) => uid === parent.uid) ?? false;
}

export function hasOtherController(object: KubeObject, { parent }: Marker): boolean {
  return (controllerOf(object)?.uid ?? parent.uid) !== parent.uid;
}

/** It carries the parent's uid, and nothing else controls it. */
export function isChildOf(object: KubeObject, marker: Marker): boolean {
  return (
    Boolean(isOwnedBy(object, marker) || markOf(object.metadata, marker)?.child) && !hasOtherController(object, marker)
  );
}

export function hasOtherParents(object: KubeObject, marker: Marker): boolean {
  if (!markOf(object.metadata, marker)?.shared) return false;
  // The garbage collector keeps references current, whereas a mark may outlive its parent.
  return canOwn(marker.parent, refTo(object))
    ? (object.metadata.ownerReferences ?? []).some(({ uid }) => uid !== marker.parent.uid)
    : marksOn(object.metadata).some((mark) => mark.child && !mark.stray && markKey(mark) !== markKey(marker));
}

/** The same kind and name as the parent, whatever the uid. */
export function isNamesake(owner: OwnerReference, { parent }: Marker): boolean {
  return owner.name === parent.name && kindKey(kindOf(owner)) === kindKey(kindOf(parent));
}

/** It was the child of an earlier object with the parent's name, and has found no other parent since. */
export function isInherited(object: KubeObject, marker: Marker): boolean {
  const controller = controllerOf(object);
  if (controller) return isNamesake(controller, marker) && canOwn(marker.parent, refTo(object));
  const parents = marksOn(object.metadata).filter((mark) => mark.child);
  if (parents.length === 0) return Boolean(appliedBy(object, managerOf(marker)));
  return parents.some(
    (mark) => mark.function === marker.function && objectKey(mark.parent) === objectKey(marker.parent),
  );
}

/** It had an owner reference to the parent, and has lost it. Whoever took that meant the object to stay. */
export function wasDisowned(object: KubeObject, marker: Marker): boolean {
  return !isOwnedBy(object, marker) && Boolean(markOf(object.metadata, marker)?.witness);
}

/** A dependent with further owners loses its reference under foreground deletion too, so it proves nothing. */
export function wasOrphaned(object: KubeObject, marker: Marker): boolean {
  return wasDisowned(object, marker) && !object.metadata.ownerReferences?.length;
}

/** A dependent made only to tell an orphan deletion. It holds nothing. */
export function witnessFor(marker: Marker): Manifest {
  const { namespace, kind, name } = marker.parent;
  const metadata = {
    name: childName({ metadata: { name } }, `unmoor-${digest([marker.function, kind], 6)}`),
    annotations: { "kubernetes.io/description": `Lets unmoor tell an orphan deletion of ${kind} ${name} from others.` },
  };
  return namespace
    ? { apiVersion: "v1", kind: "ConfigMap", metadata: { ...metadata, namespace } }
    : { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata };
}

export function isWitness(ref: ObjectRef, marker: Marker): boolean {
  return ref.name.includes("-unmoor-") && objectKey(ref) === objectKey(refTo(witnessFor(marker)));
}
