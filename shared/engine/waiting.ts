import type { Stage, Waiting } from "../definition/stages.ts";
import { type Blocker, EventType } from "../events/protocol.ts";
import { describeRef, type KubeObject, refTo } from "../kube/objects.ts";
import { summarize } from "../text.ts";
import type { Report } from "./conditions.ts";
import type { Pass, Verdict } from "./pass.ts";
import type { Entanglement } from "./peers.ts";
import { type Problem, problemFrom, Reason } from "./problem.ts";
import { timestamp } from "./writes.ts";

/** What keeps a stage from ending. */
export type Obstacle = ({ blockers: KubeObject[] } & Partial<Entanglement>) | { waiting: Waiting } | { error: unknown };

export interface Wait {
  since: string;
  report: Report;
  problems: Problem[];
  verdict: Verdict;
}

/** Watch events end a wait. This is for the ones that get lost. */
const POLL_S = 30;

/** The words change only when the facts do, so they hold times and never durations. */
export function describeWait(pass: Pass, stage: Stage, obstacle: Obstacle, recorded: string | undefined): Wait {
  const since = recorded ?? timestamp(pass.now);
  const left = stage.deadlineSeconds - (pass.now.getTime() - Date.parse(since)) / 1000;
  const problems: Problem[] = [];
  let reason = `WaitingFor${pascalCase(stage.name)}Deletion`;
  let message = `stage ${stage.name} has been waiting since ${since}`;
  let verdict: Verdict;

  if ("error" in obstacle) {
    const problem = problemFrom(obstacle.error);
    reason = "InternalError";
    message = `stage ${stage.name} failed and is retried: ${problem.message}`;
    problems.push({ ...problem, message });
    verdict = { type: EventType.reconcileFailed, reason: problem.reason };
  } else if ("waiting" in obstacle) {
    message += `: ${obstacle.waiting.message}`;
    verdict = {
      type: EventType.teardownWaiting,
      reason,
      requeueAfterSeconds: Math.max(obstacle.waiting.retrySeconds, 0),
    };
  } else {
    const blockers = obstacle.blockers.map(asBlocker);
    message += ` for ${summarize(blockers.map(describeBlocker).sort())}`;
    if (obstacle.cycle) {
      const cycle = `teardowns wait for each other: ${obstacle.cycle}. Change one of them, or release its object`;
      problems.push({ reason: Reason.teardownCycle, message: cycle });
    }
    const requeueAfterSeconds = left > 0 ? Math.min(Math.ceil(left), POLL_S) : POLL_S;
    verdict = { type: EventType.teardownWaiting, reason, blockers, requeueAfterSeconds };
  }
  if (left <= 0) {
    const overdue = `stage ${stage.name} has passed its deadline of ${stage.deadlineSeconds} s and will not be skipped`;
    problems.push({ reason: Reason.stageOverdue, message: overdue });
  }
  return {
    since,
    problems,
    report: { deleting: { reason, message: `${message}. ${wayOut(pass)}` } },
    verdict: { ...verdict, stage: stage.name, message },
  };
}

export function wayOut({ marker, resource }: Pass): string {
  const { namespace, name } = marker.parent;
  const type = resource.group ? `${resource.plural}.${resource.group}` : resource.plural;
  return `"unmoor explain ${type}/${name}${namespace ? ` -n ${namespace}` : ""}" shows the cause; "unmoor release" gives up`;
}

function asBlocker(object: KubeObject): Blocker {
  const { finalizers, deletionTimestamp } = object.metadata;
  return {
    ...refTo(object),
    finalizers: finalizers?.length ? finalizers : undefined,
    deletingSince: deletionTimestamp,
  };
}

function describeBlocker({ kind, name, finalizers, deletingSince }: Blocker): string {
  const state = finalizers ? `finalizers: ${finalizers.join(" ")}` : "shutting down";
  return `${describeRef({ kind, name })} (${deletingSince ? state : "which something else has to delete"})`;
}

function pascalCase(name: string): string {
  return name.replace(/(?:^|[^A-Za-z0-9]+)(.)/g, (_match, letter: string) => letter.toUpperCase());
}
