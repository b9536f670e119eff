import type { ObjectRef } from "../../shared/kube/objects.ts";
import type { History } from "./history.ts";

export interface Member {
  ref: ObjectRef;
  /** Its deletion is the stage's to time. Otherwise the stage only waits for it. */
  paced: boolean;
  /** Teardown reads it, so it stays to the end, and counts as absent once it is being deleted. */
  needed?: boolean;
  pods?: ObjectRef[];
}

/** A stage that has work. */
export interface Step {
  name: string;
  cleanup?: boolean;
  members: Member[];
}

export function nameOf({ kind, name }: ObjectRef): string {
  return `${kind} ${name}`;
}

/** The first deletion that began before an earlier stage was absent. Every member's end must be in the history. */
export function findDisorder(
  history: Pick<History, "of">,
  steps: readonly Step[],
  withPods: boolean,
): string | undefined {
  for (const [index, earlier] of steps.entries()) {
    const ends = earlier.members.flatMap(({ ref, needed, pods = [] }) => [
      { ref, at: history.of(ref.uid)?.[needed ? "began" : "gone"] },
      ...(withPods ? pods : []).map((pod) => ({ ref: pod, at: history.of(pod.uid)?.gone })),
    ]);
    for (const later of steps.slice(index + 1)) {
      for (const { ref } of later.members.filter(({ paced }) => paced)) {
        const began = history.of(ref.uid)?.began ?? Number.POSITIVE_INFINITY;
        const outlived = ends.find((end) => end.ref.uid !== ref.uid && (end.at ?? Number.POSITIVE_INFINITY) > began);
        if (!outlived) continue;
        return `${nameOf(ref)} of stage ${later.name} was deleted while ${nameOf(outlived.ref)} of stage ${earlier.name} was still there`;
      }
    }
  }
  return undefined;
}
