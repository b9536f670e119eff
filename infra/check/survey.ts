import type { Stage } from "../../shared/definition/stages.ts";
import { markOf } from "../../shared/engine/marks.ts";
import { hasOtherController, isWitness } from "../../shared/engine/ownership.ts";
import { viewOf } from "../../shared/engine/parent.ts";
import { Pass } from "../../shared/engine/pass.ts";
import { Secrets } from "../../shared/engine/secrets.ts";
import { describeTeardown, foreignMembers, REMAINING, stageOfChild } from "../../shared/engine/stages.ts";
import { isDeleting, type KubeObject, kindOf, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import { silentLogger } from "../../shared/log.ts";
import type { History } from "./history.ts";
import type { Step } from "./order.ts";
import type { Trial } from "./trial.ts";

/** What the function says its teardown is, for the cluster as it is now. */
export interface Survey {
  objects: KubeObject[];
  children: KubeObject[];
  steps: Step[];
  /** The inputs that teardown is to get. */
  needs: string[];
  hasWork: boolean;
}

export async function survey(trial: Trial): Promise<Survey> {
  const { scene, marker } = trial;
  const { fn, bench } = trial.setting;
  const [observed, resource] = await Promise.all([
    scene.admin.get(scene.parent),
    scene.admin.resource(kindOf(scene.parent)),
  ]);
  if (!observed || !resource) throw new Error("the sample object is gone, although nothing but its function ran");
  const journal = { writes: [], created: [], cleanedUp: new Set<string>(), secrets: new Secrets(scene.parent) };
  const runtime = { reader: scene.admin, log: silentLogger };
  const pass = new Pass({ fn, resource, runtime, hints: {}, journal, observed });
  const { stages, needed } = await describeTeardown(pass, viewOf(fn, observed), []);
  const objects = (await scene.objects()).filter((object) => !isWitness(refTo(object), marker));
  const children = objects.filter((object) => markOf(object.metadata, marker)?.child);
  const inputs = new Set(needed.map(({ object }) => object.metadata.uid));

  const stepFor = async (stage: Stage): Promise<Step> => {
    const own = children.filter((child) => stageOfChild(pass, stages, refTo(child)) === stage);
    const members = [...own.map((object) => ({ object, deletes: true })), ...(await foreignMembers(pass, stage))];
    const cascades = stage.members.every(({ propagation }) => propagation !== "Background");
    return {
      name: stage.name,
      cleanup: Boolean(stage.cleanup),
      members: members.map(({ object, deletes }) => {
        const paced = deletes && !isDeleting(object) && !hasOtherController(object, marker);
        const pods = paced && cascades ? podsOf(bench.history, object) : [];
        return { ref: refTo(object), paced, needed: inputs.has(object.metadata.uid), pods };
      }),
    };
  };
  const steps = await Promise.all([...stages, REMAINING].map(stepFor));
  const searches = stages.some(({ members }) => members.some(({ by, optional }) => by !== "children" && !optional));
  const busy = steps.filter(({ cleanup, members }) => cleanup || members.length > 0);
  const needs = needed.map(({ need }) => need);
  return { objects, children, steps: busy, needs, hasWork: searches || busy.length + needs.length > 0 };
}

function podsOf(history: History, owner: KubeObject): ObjectRef[] {
  const descends = (uid: string | undefined, depth: number): boolean =>
    uid === owner.metadata.uid ||
    (depth > 0 && (history.of(uid)?.metadata.ownerReferences ?? []).some((each) => descends(each.uid, depth - 1)));
  return history
    .present()
    .filter(({ ref, began }) => ref.kind === "Pod" && !began && ref.uid !== owner.metadata.uid && descends(ref.uid, 3))
    .map(({ ref }) => ref);
}
