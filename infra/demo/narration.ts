import { EventType } from "../../shared/events/protocol.ts";

import { summarize } from "../../shared/text.ts";
import type { RelayedEvent } from "./event-proxy.ts";
import type { Screen } from "./screen.ts";

function shortType(type: string): string {
  return type.replace("dev.unmoor.", "");
}

function describe({ trigger, reply }: RelayedEvent): string {
  const sent = `${shortType(trigger.type)} → `;
  if (!reply) return `${sent}no answer; the watcher will send it again`;
  const { stage, message, writes = [] } = reply.data;
  const deleted = writes.flatMap(({ verb, target }) => (verb === "delete" ? target.replace(/ .*\//, " ") : []));
  const details = [
    stage,
    deleted.length > 0 && `deleted ${summarize(deleted, 2)}`,
    reply.type === EventType.reconcileCompleted && `${writes.length} write${writes.length === 1 ? "" : "s"}`,
    reply.type === EventType.reconcileFailed && message,
  ].filter(Boolean);
  return `${sent}${shortType(reply.type)}${details.length > 0 ? ` (${details.join(": ")})` : ""}`;
}

/** Shows each event with its reply, but not the same line twice in a row. */
export function narrateEvents(screen: Screen): (event: RelayedEvent) => void {
  let last = "";
  return (event) => {
    const line = describe(event);
    const repeated = line === last;
    if (!repeated) screen.line("event", line);
    last = line;
    const { reply } = event;
    if (reply?.type === EventType.stageCompleted) screen.line("stage", `${reply.data.stage}: done`);
    if (reply?.type === EventType.teardownCompleted && !repeated) screen.line("stage", "every stage is done");
  };
}
