import { KindNotServedError } from "../kube/errors.ts";
import { messageOf, truncate } from "../text.ts";

/** Why a pass fell short. */
export interface Problem {
  reason: (typeof Reason)[keyof typeof Reason];
  message: string;
}

export const Reason = {
  error: "ReconcileError",
  invalidSpec: "InvalidSpec",
  kindNotServed: "KindNotServed",
  childConflict: "ChildConflict",
  childRefused: "ChildRefused",
  childTerminating: "ChildTerminating",
  unstableChild: "UnstableChild",
  hotLoop: "HotLoop",
  stageOverdue: "StageOverdue",
  teardownCycle: "TeardownCycle",
  missingRights: "MissingRights",
} as const;

/** The next pass may well succeed with nothing changed. Every other problem waits for a person. */
export function isTransient({ reason }: Problem): boolean {
  return reason === Reason.error || reason === Reason.childTerminating;
}

export function problemFrom(error: unknown): Problem {
  const reason = error instanceof KindNotServedError ? Reason.kindNotServed : Reason.error;
  return { reason, message: messageOf(error) || "the function threw an error without a message" };
}

export const MAX_MESSAGE = 4000;

/** Several problems as one reason and one message. */
export function summary(problems: Problem[]): { reason: string; message: string } {
  const messages = new Set(problems.map(({ message }) => message));
  return { reason: problems[0]?.reason ?? Reason.error, message: truncate([...messages].join("; "), MAX_MESSAGE) };
}

/** Something changed between a read and the write planned from it. It is no problem: the pass starts again. */
export class StaleError extends Error {
  override readonly name = "StaleError";
}

/** The object that was written to is the one that has changed, gone or come into being. */
export class ConflictError extends StaleError {}
