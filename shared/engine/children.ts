import type { ChildFailure } from "../definition/outcome.ts";
import { ApiError, hasStatus, isUnavailable } from "../kube/errors.ts";
import { describeRef, isDeleting, type KubeObject, objectKey, refTo } from "../kube/objects.ts";
import type { Entry } from "../stored/index.ts";
import { hasOtherParents, isChildOf } from "../stored/index.ts";
import { planTie } from "./marking.ts";
import { type Pass, StaleError } from "./pass.ts";
import { type Fingerprints, planChild, type WantedChild } from "./plan-child.ts";
import { type Problem, problemFrom, Reason } from "./problem.ts";
import type { Known } from "./rebuild.ts";
import type { Write } from "./writes.ts";

/** Children by `objectKey`. */
export type LiveMap = Map<string, KubeObject>;

/** Reads the children that may exist. A new one is not read: creating it fails harmlessly if its name is taken. */
export async function observeChildren(pass: Pass, known: Known, wanted: WantedChild[]): Promise<LiveMap> {
  const refs = new Map<string, Entry>();
  for (const entry of known.children) refs.set(objectKey(entry), entry);
  for (const { manifest, adopt, shared } of wanted) {
    const key = objectKey(refTo(manifest));
    if (refs.has(key) || known.rebuilt || adopt || shared || !pass.runtime.writer) refs.set(key, refTo(manifest));
  }
  const objects = await Promise.all([...refs.values()].map((ref) => pass.observer.find(ref)));
  return new Map(objects.flatMap((object) => (object ? [[objectKey(refTo(object)), object]] : [])));
}

/** Brings each child about, in the order given, and leaves the results in `live`. */
export async function applyChildren(
  pass: Pass,
  wanted: WantedChild[],
  live: LiveMap,
  inputs: Fingerprints,
): Promise<(Problem & ChildFailure)[]> {
  const problems: (Problem & ChildFailure)[] = [];
  for (const child of wanted) {
    const ref = refTo(child.manifest);
    // It may refer to the name that is taken, and would then use somebody else's Secret or Role.
    if (!live.has(objectKey(ref)) && problems.some(({ reason }) => reason === Reason.childConflict)) continue;
    const problem = await applyChild(pass, child, live, inputs);
    if (!problem) continue;
    problems.push({ kind: ref.kind, namespace: ref.namespace, name: ref.name, ...problem });
    pass.observer.wakeOn(ref);
  }
  return problems;
}

/** Adoption, taking over fields and the apply itself; or a failed create, or a delete, and what follows from it. */
const MAX_STEPS = 5;

async function applyChild(
  pass: Pass,
  child: WantedChild,
  live: LiveMap,
  inputs: Fingerprints,
): Promise<Problem | undefined> {
  const ref = refTo(child.manifest);
  const remember = (object: KubeObject | undefined): unknown =>
    object ? live.set(objectKey(ref), object) : live.delete(objectKey(ref));
  for (let step = 0; step < MAX_STEPS; step++) {
    const { write, problem } = planChild(child, live.get(objectKey(ref)), {
      marker: pass.marker,
      now: pass.now,
      inputs,
    });
    if (!write) return problem;
    try {
      remember(await pass.write(write));
      if (write.verb !== "patch") return undefined;
    } catch (error) {
      if (write.verb === "create" && error instanceof StaleError && error.cause) {
        pass.observer.forget(ref);
        remember(await pass.observer.find(ref));
      } else if (write.verb === "update" && child.replace && isImmutable(error)) {
        remember(
          await pass.write({ verb: "delete", object: write.object, why: "replace: an immutable field changed" }),
        );
      } else {
        return refusal(describeRef(ref), error);
      }
    }
  }
  throw new StaleError(`${describeRef(ref)} kept changing`);
}

/** Only if nothing else is wrong with the manifest, or the old child would go and no new one come. */
function isImmutable(error: unknown): boolean {
  const causes = hasStatus(error, 422) ? (error.details.causes ?? []) : [];
  const immutable = /immutable|may not change|cannot change|updates to statefulset spec/i;
  return causes.length > 0 && causes.every(({ message = "" }) => immutable.test(message));
}

function refusal(name: string, error: unknown): Problem & Pick<ChildFailure, "code"> {
  if (!(error instanceof ApiError) || isUnavailable(error)) throw error;
  const code = error.status;
  // A manifest with an unknown or mistyped field is answered with 500, though no retry can help.
  const refused = [400, 403, 422].includes(code) || error.said.startsWith("failed to create typed patch object");
  if (!refused || error.details.causes?.some(({ reason }) => reason === "NamespaceTerminating")) {
    return { ...problemFrom(error), code };
  }
  const wayOut = isImmutable(error) ? `. Undo the change, or delete ${name} to have it made again` : "";
  return { reason: Reason.childRefused, message: `${name} was refused: ${error.said}${wayOut}`, code };
}

/** Deletes a child, or leaves it to its other parents. */
export function planRemoval(
  pass: Pass,
  child: KubeObject,
  why: string,
  propagation?: "Background" | "Foreground",
): Write | undefined {
  if (hasOtherParents(child, pass.marker)) return planTie(child, pass.marker, { disown: true }, `${why}: shared`);
  return isDeleting(child) ? undefined : { verb: "delete", object: child, propagation, why };
}

/** Removes the children that are no longer wanted, and drops from `live` those that are gone or given up. */
export async function prune(
  pass: Pass,
  live: LiveMap,
  wanted: WantedChild[],
  spares: (child: KubeObject) => boolean,
): Promise<void> {
  const wantedKeys = new Set(wanted.map(({ manifest }) => objectKey(refTo(manifest))));
  for (const [key, read] of live) {
    const child = pass.latest(read);
    if (wantedKeys.has(key) || !isChildOf(child, pass.marker) || spares(child)) continue;
    const write = planRemoval(pass, child, "no longer wanted");
    if (!write) continue;
    const after = await pass.write(write);
    if (after) live.set(key, after);
    else live.delete(key);
  }
}
