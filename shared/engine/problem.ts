import { KindNotServedError } from "../kube/errors.ts";
import { messageOf } from "../text.ts";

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
