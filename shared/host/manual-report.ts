import { z } from "zod";
import { EventType, objectRefSchema, type Reply, replyDataSchema } from "../events/protocol.ts";
import { shortType } from "../instrument.ts";

const { stage, reason, message, blockers, requeueAfterSeconds, writes } = replyDataSchema.shape;

/** The manual trigger's answer: how the last pass ended, and what all of them did. */
export const manualReportSchema = z.object({
  function: z.string().optional(),
  object: objectRefSchema,
  dryRun: z.boolean(),
  /** The last reply's type, without `dev.unmoor.`. */
  outcome: z.string(),
  stage,
  reason,
  message,
  blockers,
  requeueAfterSeconds,
  completedStages: z.array(z.string()),
  writes: writes.unwrap(),
});

export type ManualReport = z.infer<typeof manualReportSchema>;

export function reportOn(last: Reply, earlier: readonly Reply[], dryRun: boolean): ManualReport {
  const passes = [...earlier, last];
  const { apiVersion, kind, namespace, name, uid, wakeOn: _wakeOn, writes: _writes, ...rest } = last.data;
  const { subscription: _subscription, ...details } = rest;
  return {
    function: last.function,
    object: { apiVersion, kind, namespace, name, uid },
    dryRun,
    outcome: shortType(last.type),
    ...details,
    completedStages: passes.flatMap(({ type, data }) => (type === EventType.stageCompleted ? (data.stage ?? []) : [])),
    writes: passes
      .flatMap(({ data }) => data.writes ?? [])
      .map(({ verb, target, fields, why }) => ({ verb, target, fields, why })),
  };
}
