import { type Members, type Stage, stage } from "../definition/stages.ts";
import { KindNotServedError } from "../kube/errors.ts";
import { type KindRef, type KubeObject, kindKey, kindOf, type ObjectRef, refTo } from "../kube/objects.ts";
import type { Entry, StageRecord } from "../stored/index.ts";
import { canOwn, isAnyWitness, isWitness, markOf } from "../stored/index.ts";
import { READABLE, requireDeclared } from "./context.ts";
import type { View } from "./parent.ts";
import type { Pass } from "./pass.ts";

/** Runs last, for children that no stage names and that the garbage collector would never find. */
export const REMAINING = stage("remaining-children", []);

export interface Needed {
  need: string;
  object: KubeObject;
}

export interface TeardownPlan {
  stages: Stage[];
  needed: Needed[];
}

/** Asks the function for its stages. Inputs that only `guarded` still names count too, as the spec may be invalid. */
export async function describeTeardown(pass: Pass, view: View, guarded: Entry[]): Promise<TeardownPlan> {
  const needed = await readNeeds(pass, view, view.invalid ? guarded : []);
  const inputs = Object.fromEntries(needed.map(({ need, object }) => [need, structuredClone(object)]));
  const stages = pass.fn.teardown?.(view.stored, inputs) ?? [];
  if (!Array.isArray(stages)) throw new Error("teardown must return a list of stages, and cannot be async");
  const names = new Set([REMAINING.name]);
  for (const { name, members } of stages) {
    if (names.has(name)) throw new Error(`the stage name "${name}" is taken`);
    names.add(name);
    for (const { by, kind, delete: deletes } of members) {
      requireDeclared(pass, kind, by === "children" ? ["owns"] : deletes === false ? READABLE : ["manages", "owns"]);
      await requireInScope(pass, kind);
    }
  }
  return { stages, needed };
}

/** A derived function's kinds come from an administrator's text or from its object, and are checked against both. */
async function requireInScope(pass: Pass, kind: KindRef): Promise<void> {
  if (!pass.fn.derived) return;
  const { reader } = pass.runtime;
  const served = await reader.resource({ group: kind.group, kind: kind.kind });
  // Its objects live on in another version, and must not be taken for absent.
  if (served && kind.version && !(await reader.resource(kind))) throw new KindNotServedError(kind);
  if (served && served.namespaced !== Boolean(scopeOf(pass))) {
    const which = served.namespaced ? "namespaced, and this object has no namespace" : "cluster-scoped";
    throw new Error(`members must be in their target's namespace, but ${kindKey(kind)} is ${which}`);
  }
}

async function readNeeds(pass: Pass, view: View, recorded: Entry[]): Promise<Needed[]> {
  const found = new Map<string, KubeObject>();
  for (const entry of recorded) {
    const object = entry.need ? await pass.observer.find(entry) : undefined;
    if (entry.need && object && markOf(object.metadata, pass.marker)) found.set(entry.need, object);
  }
  const namespace = scopeOf(pass);
  for (const [need, wanted] of Object.entries(pass.fn.needs?.(view.stored) ?? {})) {
    if (!wanted) continue;
    requireDeclared(pass, wanted.kind, READABLE);
    await requireInScope(pass, wanted.kind);
    const object = await unlessNotServed(pass, pass.observer.read(wanted.kind, wanted.name, { namespace }));
    if (object && object.metadata.uid !== pass.marker.parent.uid) found.set(need, object);
  }
  return [...found].map(([need, object]) => ({ need, object }));
}

async function unlessNotServed<T>(pass: Pass, read: Promise<T>): Promise<T | undefined> {
  try {
    return await read;
  } catch (error) {
    if (!(error instanceof KindNotServedError)) throw error;
    await pass.observer.confirmNotServed();
    return undefined;
  }
}

/** The stage that removes a child, if any does. */
export function stageOfChild(pass: Pass, stages: Stage[], child: ObjectRef): Stage | undefined {
  if (isWitness(child, pass.marker)) return undefined;
  const key = kindKey(kindOf(child));
  const names = (members: Members): boolean =>
    members.by === "children" && kindKey(members.kind) === key && members.names(child.name);
  return (
    stages.find(({ members }) => members.some(names)) ?? (canOwn(pass.marker.parent, child) ? undefined : REMAINING)
  );
}

/** Whether the stages have work that does not depend on there being children. */
export function hasStandingWork(stages: Stage[]): boolean {
  return stages.some(({ cleanup, members }) => cleanup || members.some(({ by }) => by !== "children"));
}

/** For a live parent: the stages without those optional members of which there are none. */
export function withoutIdleMembers(pass: Pass, stages: Stage[]): Promise<Stage[]> {
  const trim = async (stage: Stage): Promise<Stage> => {
    const isBusy = async (members: Members): Promise<boolean> =>
      !members.optional || (await foreignMembers(pass, { ...stage, members: [members] })).length > 0;
    const busy = await Promise.all(stage.members.map(isBusy));
    return { ...stage, members: stage.members.filter((_members, index) => busy[index]) };
  };
  return Promise.all(stages.map(trim));
}

export interface Member {
  object: KubeObject;
  /** False when the stage only waits for it. */
  deletes: boolean;
  propagation?: Members["propagation"];
}

/** The members of a stage that are not children. */
export async function foreignMembers(pass: Pass, { members }: Stage): Promise<Member[]> {
  const lists = await Promise.all(
    members.map(async (which) => {
      if (which.by === "children") return [];
      const { kind, where, delete: deletes = true, propagation } = which;
      const options = { namespace: scopeOf(pass), metadataOnly: !where && typeof deletes === "boolean" };
      if (!options.namespace && (await pass.runtime.reader.resource(kind))?.namespaced) {
        throw new Error(`a cluster-scoped object has no namespace in which to look for ${kindKey(kind)} members`);
      }
      const read =
        which.by === "name"
          ? pass.observer.read(kind, which.name, options).then((object) => (object ? [object] : []))
          : pass.observer.list(kind, { ...options, selector: which.selector });
      const objects = (await (which.kindRequired ? read : unlessNotServed(pass, read))) ?? [];
      return objects
        .filter((object) => object.metadata.uid !== pass.marker.parent.uid && !isWitness(refTo(object), pass.marker))
        .filter((object) => !isAnyWitness(object.metadata))
        .filter((object) => where?.(object) ?? true)
        .map((object) => ({ object, propagation, deletes: typeof deletes === "boolean" ? deletes : deletes(object) }));
    }),
  );
  return lists.flat();
}

/** A Namespace's members are inside it. */
export function scopeOf({ observed }: Pass): string | undefined {
  const isNamespace = observed.apiVersion === "v1" && observed.kind === "Namespace";
  return isNamespace ? observed.metadata.name : observed.metadata.namespace;
}

export function recordStages(stages: Stage[]): StageRecord[] {
  return stages.map(({ name, cleanup, members: all }) => {
    const members = all.flatMap((which): NonNullable<StageRecord["members"]> => {
      if (which.by === "children") return [];
      const { group, kind } = which.kind;
      const by = which.by === "name" ? { name: which.name } : { selector: which.selector };
      const awaited = which.delete === false || undefined;
      return [{ group, kind, ...by, awaited, narrowed: which.where && true }];
    });
    return { name, cleanup: cleanup && true, members: members.length > 0 ? members : undefined };
  });
}
