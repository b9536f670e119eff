import { describeRef, isDeleting, type KubeObject } from "../../shared/kube/objects.ts";
import { HOLD_LABEL, type Mark, markedStage, markKey, marksOn } from "../../shared/stored/index.ts";
import { currentStage, known, nameOf, UNKNOWN } from "../inspect/index.ts";
import type { NextStep, TreeNode } from "./model.ts";
import { node } from "./objects.ts";
import { runUnmoor, teardownNode, unmoorsTurn } from "./stages.ts";
import { type ParentTeardown, teardownsOf } from "./teardowns.ts";
import type { Finding, Walk } from "./walk.ts";
import { checkWebhooks } from "./webhooks.ts";

/** The teardown that a mark belongs to, while it is under way. */
export function runningTeardown(walk: Walk, mark: Mark): ParentTeardown | undefined {
  const parent = known(walk.snapshot.get(mark.parent));
  if (!parent || !isDeleting(parent)) return undefined;
  return teardownsOf(walk, parent).find(({ marker, finalizer }) => finalizer && markKey(marker) === markKey(mark));
}

/** Why unmoor has not deleted a member of the current stage. */
export function undeletedMember(walk: Walk, object: KubeObject, teardown: ParentTeardown): TreeNode[] {
  const { nodes, blocks } = checkWebhooks(walk, object, "DELETE");
  return blocks ? nodes : [...nodes, unmoorsTurn(walk, teardown, "delete it")];
}

/** What an object waits for that has its place in a teardown. */
export function awaitStage(walk: Walk, object: KubeObject, teardown: ParentTeardown): TreeNode[] {
  if (isInCurrentStage(object, teardown) && !teardown.orphaned) return undeletedMember(walk, object, teardown);
  walk.offer(deleteEarly(walk, object));
  return unlessShown(walk, teardown);
}

function unlessShown(walk: Walk, teardown: ParentTeardown): TreeNode[] {
  const key = markKey(teardown.marker);
  return walk.hasSeen(key) && !walk.isOnPath(key) ? [] : [teardownNode(walk, teardown)];
}

function isInCurrentStage(object: KubeObject, teardown: ParentTeardown): boolean {
  const members = currentStage(teardown)?.members ?? [];
  return members.some((member) => member.object.metadata.uid === object.metadata.uid);
}

function deleteEarly({ shell }: Walk, object: KubeObject): NextStep {
  return {
    description: `Delete ${nameOf(object)} yourself; a hold stops only Kubernetes' cascades`,
    command: shell.kubectl("delete", object, "--wait=false"),
    leaks: "the order: it goes before the stages that may still need it",
  };
}

/** Whose holds keep a cascade from an object. */
export function holdNodes(walk: Walk, object: KubeObject): TreeNode[] {
  const unhold: NextStep = {
    description: "Take the hold off, and the cascade deletes it at its next try",
    command: walk.shell.kubectl("label", object, `${HOLD_LABEL}-`),
    leaks: "it goes in no particular order",
  };
  const marks = marksOn(object.metadata).filter(({ held }) => held);
  if (marks.length === 0) {
    const summary = `${nameOf(object)} has the label ${HOLD_LABEL}, but no parent's mark, so nothing will take it off.`;
    return [node("hold", "nobody", { cause: walk.blame(object, { code: "Held", summary, steps: [unhold] }) })];
  }
  return marks.map((mark) => {
    const head = node("hold", mark.function, {
      object: mark.parent,
      detail: `until stage ${markedStage(object.metadata, mark)}`,
    });
    const teardown = runningTeardown(walk, mark);
    if (teardown) return { ...head, children: awaitStage(walk, object, teardown) };
    walk.offer(deleteEarly(walk, object));
    return withoutTeardown(walk, object, mark, head, unhold, {
      code: "Held",
      summary: `${nameOf(object)} is held for the teardown of ${describeRef(mark.parent)}, which nobody has deleted.`,
      steps: [deleteEarly(walk, object)],
    });
  });
}

/** The finalizer that keeps an input readable for a teardown. */
export function neededNode(walk: Walk, object: KubeObject, finalizer: string): TreeNode {
  const mark = marksOn(object.metadata).find((each) => markKey(each) === finalizer);
  const remove = walk.shell.removeFinalizer(
    object,
    finalizer,
    "a teardown that still needs it has to do without, and may fail",
  );
  if (!mark) {
    const summary = `${nameOf(object)} is kept for a teardown, but the mark that says whose has been removed.`;
    const cause = walk.blame(object, { code: "NeededInput", summary, steps: [remove] });
    return node("finalizer", finalizer, { detail: "a teardown needs it", cause });
  }
  const head = node("finalizer", finalizer, {
    detail: `the teardown of ${mark.parent.kind} ${mark.parent.name} needs it`,
  });
  walk.offer(remove);
  const teardown = runningTeardown(walk, mark);
  if (teardown) {
    // A stage does not wait for a member's last finalizer if that is its own.
    return isInCurrentStage(object, teardown) ? head : { ...head, children: unlessShown(walk, teardown) };
  }
  return withoutTeardown(walk, object, mark, head, remove, {
    code: "NeededInput",
    summary: `${nameOf(object)} stays readable because ${describeRef(mark.parent)} will need it for its teardown.`,
    steps: [
      {
        description: `It goes once ${describeRef(mark.parent)} is deleted or names another input. See what deleting that removes`,
        command: walk.shell.unmoor("explain", mark.parent),
      },
      remove,
    ],
  });
}

/** The mark's parent is unreadable, gone, past its teardown, or not deleted yet. */
function withoutTeardown(
  walk: Walk,
  object: KubeObject,
  mark: Mark,
  head: TreeNode,
  free: NextStep,
  whileLive: Finding,
): TreeNode {
  const parent = walk.snapshot.get(mark.parent);
  if (parent === UNKNOWN) {
    return { ...head, children: [walk.unreadable(object, `${describeRef(mark.parent)} could not be read`)] };
  }
  if (!parent || isDeleting(parent)) {
    const cause = walk.blame(object, {
      code: "ParentVanished",
      key: markKey(mark),
      summary:
        `${describeRef(mark.parent)} ${parent ? "has no teardown left" : "is gone"}, yet ${nameOf(object)} is still kept ` +
        "for it. unmoor lets go of such objects, so it is probably not running.",
      steps: [runUnmoor(mark.function), { ...free, leaks: undefined }],
    });
    return { ...head, cause };
  }
  const namespace = walk.snapshot.terminatingNamespace(parent);
  if (namespace) return { ...head, children: [walk.visit(parent, { who: "namespace", owner: namespace })] };
  const outer = marksOn(parent.metadata).some(
    (each) => markedStage(parent.metadata, each) && runningTeardown(walk, each),
  );
  return outer ? { ...head, children: [walk.visit(parent)] } : { ...head, cause: walk.blame(object, whileLive) };
}
