import { randomUUID } from "node:crypto";
import { EventType, type Hints, type Reply, type Trigger } from "../../../shared/events/protocol.ts";
import type { Parent } from "../route/index.ts";

export interface TriggerFacts extends Pick<Hints, "loop"> {
  apiVersion: string;
  /** The parent's last reply, if that completed a stage. */
  followUp?: Reply;
}

const SOURCE = "/unmoor/watcher";
/** The protocol allows no more. */
const MAX_HINTED_KINDS = 200;

/** The event that asks a function for a pass. A follow-up is the function's own reply, sent back with fresh hints. */
export function triggerFor(parent: Parent, { apiVersion, loop, followUp }: TriggerFacts): Trigger {
  const { fn, namespace, name, uid, marked } = parent;
  const hints: Hints = { marked };
  if (loop) hints.loop = loop;
  // A function that covers nothing has lost its source, and so no longer knows on which kinds its marks may be.
  const { coverage } = fn.traits;
  if (coverage && !coverage.selector) hints.kinds = fn.manages.slice(0, MAX_HINTED_KINDS);
  const data = { apiVersion, kind: fn.resource.kind, namespace, name, uid, hints };
  if (!followUp) return { id: randomUUID(), source: SOURCE, type: EventType.resourceChanged, function: fn.name, data };
  const withStage = { ...data, stage: followUp.data.stage };
  return { ...followUp, type: EventType.stageCompleted, function: fn.name, data: withStage };
}
