import type { WriteRecord } from "../events/protocol.ts";
import { controllerOf, describeRef, isDeleting, type KubeObject, kindOf, objectKey, refTo } from "../kube/objects.ts";
import type { Entry } from "../stored/index.ts";
import { entryFor, hasOtherController, type Mark, markOf, witnessFor } from "../stored/index.ts";
import type { LiveMap } from "./children.ts";
import { planTie, type Tie } from "./marking.ts";
import type { Pass } from "./pass.ts";
import { foreignMembers, type Member, type TeardownPlan } from "./stages.ts";
import { mayHold } from "./wanted.ts";

/** An object that the parent did not make but protects: with a hold, a finalizer, or both. */
export interface Guard {
  object: KubeObject;
  stage?: string;
  need?: string;
}

/** Owner references can form a ring. */
const MAX_CONTROLLERS = 8;

/** The needed inputs, and the members of later stages that a cascade could take too early. */
export async function findGuards(pass: Pass, { stages, needed }: TeardownPlan): Promise<Guard[]> {
  const guards = new Map<string, Guard>();
  const candidates: Candidate[] = [];
  // An administrator's selectors may overlap. A member belongs to the first stage that has it.
  const seen = new Set<string>();
  for (const stage of stages.slice(pass.fn.derived && stages.length > 1 ? 0 : 1)) {
    // A stage whose kind is missing says so when its turn comes. Until then it has nothing to hold.
    const lenient = { ...stage, members: stage.members.map((members) => ({ ...members, kindRequired: false })) };
    for (const member of await foreignMembers(pass, lenient)) {
      const { object, deletes } = member;
      const first = !pass.fn.derived || !seen.has(object.metadata.uid);
      seen.add(object.metadata.uid);
      // Holding what we only wait for would stop the one who has to delete it.
      if (!first || !deletes || stage === stages[0] || isDeleting(object)) continue;
      candidates.push({ ...member, stage: stage.name });
    }
  }
  for (const { object, stage } of holdable(pass, candidates)) {
    const key = objectKey(refTo(object));
    if (!guards.has(key) && (await mayHold(pass, refTo(object)))) guards.set(key, { object, stage });
  }
  for (const { object, need } of needed) {
    const key = objectKey(refTo(object));
    guards.set(key, { object, ...guards.get(key), need });
  }
  return [...guards.values()];
}

type Candidate = Member & { stage: string };

/**
 * What a controller may want gone is not held. A derived function makes one exception, without which a terminating
 * namespace would take an operator's Pods from under it: a member whose controller it holds as well, unless the
 * controller's foreground deletion would then wait for a later stage.
 */
function holdable(pass: Pass, candidates: Candidate[]): Candidate[] {
  const byUid = new Map(candidates.toReversed().map((member) => [member.object.metadata.uid, member]));
  const isHoldable = ({ object, stage }: Candidate, depth: number): boolean => {
    if (!hasOtherController(object, pass.marker)) return true;
    const controller = pass.fn.derived && byUid.get(controllerOf(object)?.uid ?? "");
    if (!controller || depth > MAX_CONTROLLERS) return false;
    return (controller.stage === stage || controller.propagation === "Background") && isHoldable(controller, depth + 1);
  };
  return candidates.filter((member) => isHoldable(member, 0));
}

export function guardEntry({ object, stage, need }: Guard): Entry {
  return { ...entryFor(object), stage, need };
}

/** Puts the guards on, and takes off those that `recorded` lists and that are no longer wanted. */
export async function applyGuards(pass: Pass, guards: Guard[], recorded: Entry[], children: LiveMap): Promise<void> {
  const current = (object: KubeObject): KubeObject => pass.latest(children.get(objectKey(refTo(object))) ?? object);
  const wanted = new Set(guards.map(({ object }) => objectKey(refTo(object))));
  const former = recorded.filter((entry) => !wanted.has(objectKey(entry)));
  const lapsed = await Promise.all(former.map((entry) => pass.observer.find(entry, { metadataOnly: true })));
  for (const guard of [...guards, ...lapsed.flatMap((object): Guard[] => (object ? [{ object }] : []))]) {
    const object = current(guard.object);
    const why = guard.need ? "needed by teardown" : guard.stage ? `held for stage ${guard.stage}` : "no longer guarded";
    const write = planTie(object, pass.marker, await tieFor(pass, { ...guard, object }), why);
    // A child that goes with its finalizer has to be made again.
    if (write) await pass.write(isDeleting(object) && write.verb === "patch" ? { ...write, wakes: true } : write);
  }
}

/** Needs and members are looked up before children are made, adopted or linked, and those writes wake nobody. */
export function mayLackGuards({ fn, journal, marker }: Pass, { stages }: TeardownPlan): boolean {
  const guarding = fn.needs || stages.slice(1).some(({ members }) => members.some(({ by }) => by !== "children"));
  const witness = describeRef(refTo(witnessFor(marker)));
  const news = ({ verb, target, why }: WriteRecord): boolean =>
    target !== witness && (verb === "create" || why === "adopt" || why === "link");
  return Boolean(guarding) && journal.writes.some(news);
}

/** Our own finalizer would keep a deleted child from ever being made again. In a terminating namespace it would not be. */
async function isToBeRemade(pass: Pass, child: KubeObject): Promise<boolean> {
  return isDeleting(child) && !(await pass.isTerminating(child.metadata.namespace, { trustHint: false }));
}

async function tieFor(pass: Pass, { object, stage, need }: Guard): Promise<Tie> {
  const needed = need !== undefined;
  const existing = markOf(object.metadata, pass.marker);
  // A child's mark belongs to its apply.
  if (existing?.child) return { mark: existing, needed: needed && !(await isToBeRemade(pass, object)) };
  if (!stage && !needed) return {};
  const mark: Mark = { v: 1, ...pass.marker, held: stage ? true : undefined, needed: needed || undefined };
  return { mark, needed, stage: stage ?? "", plural: (await pass.runtime.reader.resource(kindOf(object)))?.plural };
}
