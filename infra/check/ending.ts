import type { Cleanup, Waiting } from "../../shared/definition/stages.ts";
import type { PassResult } from "../../shared/engine/engine.ts";
import { HOLD_LABEL, markKey } from "../../shared/engine/marks.ts";
import { isOwnedBy } from "../../shared/engine/ownership.ts";
import { isDeleting, type KubeObject, type ObjectRef, objectKey, refTo } from "../../shared/kube/objects.ts";
import { summarize } from "../../shared/text.ts";
import { type Guarantee, Violation } from "./guarantees.ts";
import { findDisorder, nameOf } from "./order.ts";
import type { Mode } from "./scene.ts";
import { type Survey, survey } from "./survey.ts";
import type { Goal, Trial } from "./trial.ts";

export function outcomeOf({ data }: PassResult): string {
  return [data.reason, data.message].filter(Boolean).join(": ") || "the last pass reported nothing";
}

/** What still carries the parent's mark, or is still owned by it. */
export function leftBehind({ marker }: Trial, objects: readonly KubeObject[]): string[] {
  const key = markKey(marker);
  return objects.flatMap((object) => {
    const { labels = {}, finalizers = [] } = object.metadata;
    const name = nameOf(refTo(object));
    if (finalizers.includes(key)) return `${name} (with unmoor's finalizer)`;
    if (HOLD_LABEL in labels) return `${name} (held)`;
    return key in labels || isOwnedBy(object, marker) ? name : [];
  });
}

/** One deletion of a trial's object, and the judgement of it. */
export class Ending {
  readonly survey: Survey;
  readonly #trial: Trial;
  readonly #mode: Mode;
  readonly #cleanedUp = new Set<string>();

  private constructor(trial: Trial, mode: Mode, found: Survey) {
    this.#trial = trial;
    this.#mode = mode;
    this.survey = found;
    const { fn } = trial.setting;
    trial.fn = {
      ...fn,
      teardown: (object, inputs) =>
        (fn.teardown?.(object, inputs) ?? []).map((stage) => ({
          ...stage,
          cleanup: stage.cleanup && this.#watched(stage.name, stage.cleanup, inputs),
        })),
    };
  }

  static async prepare(trial: Trial, mode: Mode): Promise<Ending> {
    return new Ending(trial, mode, await survey(trial));
  }

  async begin(): Promise<void> {
    this.#trial.enter("delete");
    await this.#trial.scene.delete(this.#mode);
  }

  /** `blame` is the guarantee that is broken if it gets stuck or leaks. `more` is a further goal. */
  async finish(blame: Guarantee, more?: Goal): Promise<void> {
    const trial = this.#trial;
    const { scene, setting, tried } = trial;
    const orphan = this.#mode === "orphan";
    // The namespace controller waits five seconds before it starts, and backs off while something is held.
    const patienceMs = scene.terminating ? Math.max(setting.patienceMs * 3, 30_000) : setting.patienceMs;
    await trial.drive(async (last, quietMs) => {
      if (!orphan) this.#requireOrder(false);
      if (last.found) return new Violation(blame, `the ${this.#mode} deletion is stuck: ${outcomeOf(last)}`);
      const objects = await scene.objects();
      if (orphan) this.#requireSurvivors(objects);
      const left = [...leftBehind(trial, objects), ...(orphan ? [] : this.#unfinished())];
      const what = orphan ? "are still tied to the object" : "are left";
      if (left.length > 0)
        return new Violation(blame, `after the deletion these ${what}: ${summarize([...new Set(left)])}`);
      if (scene.terminating && (await scene.admin.get(scene.namespaceRef))) {
        return new Violation(blame, `the namespace does not go; it holds ${summarize(objects.map(refTo).map(nameOf))}`);
      }
      return more?.(last, quietMs);
    }, patienceMs);
    tried.add("G1").add(blame);
    if (orphan) return;
    this.#requireOrder(true);
    const skipped = this.survey.steps.find(({ name, cleanup }) => cleanup && !this.#cleanedUp.has(name));
    if (skipped)
      throw new Violation(blame, `the object went although the cleanup of stage ${skipped.name} never succeeded`);
    if (this.survey.steps.length > 1) tried.add("G3");
  }

  /** The members and Pods whose end the history does not have yet. */
  #unfinished(): string[] {
    const { history } = this.#trial.setting.bench;
    const members = this.survey.steps.flatMap((step) => step.members.flatMap(({ ref, pods = [] }) => [ref, ...pods]));
    return [...members, this.#trial.scene.parent].filter(({ uid }) => !history.of(uid)?.gone).map(nameOf);
  }

  /** Watches of different kinds lag behind each other, so order is judged only once every end is known. */
  #requireOrder(final: boolean): void {
    if (!final && this.#unfinished().length > 0) return;
    const { setting, scene } = this.#trial;
    const disorder = findDisorder(setting.bench.history, this.survey.steps, !scene.terminating);
    if (disorder) throw new Violation("G3", disorder);
  }

  #requireSurvivors(objects: KubeObject[]): void {
    const alive = new Set(objects.filter((object) => !isDeleting(object)).map(({ metadata }) => metadata.uid));
    const { scene } = this.#trial;
    const members = this.survey.steps.flatMap((step) => step.members.map(({ ref }) => ref.uid));
    // What another controller gives an owner again, even as it is orphaned, is not the function's to answer for.
    const lost = this.survey.objects
      .filter((object) => scene.touched.has(objectKey(refTo(object))) || members.includes(object.metadata.uid))
      .filter((object) => !isDeleting(object) && ![...alive, scene.parent.uid].includes(object.metadata.uid));
    if (lost.length > 0) throw new Violation("G6", `an orphan deletion took ${summarize(lost.map(refTo).map(nameOf))}`);
  }

  /** A cleanup leaves no trace in the cluster, so its place in the order is looked at as it is called. */
  #watched(name: string, cleanup: Cleanup, inputs: Record<string, unknown>): Cleanup {
    return async (context) => {
      if (!this.#cleanedUp.has(name)) {
        const violation = await this.#judgeCleanup(name, inputs);
        // Another invocation may have finished it meanwhile, and gone on.
        if (!this.#cleanedUp.has(name)) this.#trial.violation ??= violation;
      }
      const result = await cleanup(context);
      const refused = result instanceof Response && !result.ok && result.status !== 404 && result.status !== 410;
      if (!refused && (result as Partial<Waiting> | undefined)?.unmoor !== "waiting") this.#cleanedUp.add(name);
      return result;
    };
  }

  async #judgeCleanup(name: string, inputs: Record<string, unknown>): Promise<Violation | undefined> {
    const { steps, needs } = this.survey;
    const cleanup = `the cleanup of stage ${name}`;
    if (this.#mode === "orphan") return new Violation("G6", `${cleanup} ran in an orphan deletion`);
    const lacking = needs.find((need) => !inputs[need]);
    if (lacking) return new Violation("G5", `${cleanup} ran without its input "${lacking}"`);
    const position = steps.findIndex((step) => step.name === name);
    for (const [index, step] of position < 0 ? [] : steps.entries()) {
      if (index < position && step.cleanup && !this.#cleanedUp.has(step.name)) {
        return new Violation("G3", `${cleanup} ran before that of stage ${step.name} had succeeded`);
      }
      for (const { ref, paced, needed } of step.members) {
        const live = await this.#live(ref);
        const member = `${nameOf(ref)} of stage ${step.name}`;
        if (index < position && live && !(needed && isDeleting(live))) {
          return new Violation("G3", `${cleanup} ran while ${member} was still there`);
        }
        if (index > position && paced && (!live || isDeleting(live))) {
          return new Violation("G3", `${member} was deleted before ${cleanup} had succeeded`);
        }
      }
    }
    return undefined;
  }

  async #live(ref: ObjectRef): Promise<KubeObject | undefined> {
    const object = await this.#trial.scene.admin.get(ref, { metadataOnly: true });
    return object?.metadata.uid === ref.uid ? object : undefined;
  }
}
