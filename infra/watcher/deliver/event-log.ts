import { EventType, type Reply, type Trigger } from "../../../shared/events/protocol.ts";
import { describeRef } from "../../../shared/kube/objects.ts";
import type { LogFields, Logger } from "../../../shared/log.ts";

/** Logs events and replies. Teardowns and writes are at level info, failures at warn, and the rest at debug. */
export class EventLog {
  readonly #log: Logger;
  #deliveryFailing = false;

  constructor(log: Logger) {
    this.#log = log;
  }

  sent(trigger: Trigger, deleting: boolean): void {
    this.#log[deleting ? "info" : "debug"]("event sent", fieldsOf(trigger));
  }

  received(reply: Reply, trigger: Trigger, deleting: boolean): void {
    this.#deliveryFailing = false;
    const { reason, message: detail, writes = [] } = reply.data;
    const notable = deleting || writes.length > 0 || reply.type.startsWith("dev.unmoor.teardown.");
    const level = reply.type === EventType.reconcileFailed ? "warn" : notable ? "info" : "debug";
    const details = { function: trigger.function, inreplyto: trigger.id, reason, detail, writes: writes.length };
    this.#log[level]("reply received", Object.assign(fieldsOf(reply), details));
  }

  /** An outage fails every object's event again and again, so only the first failure in a row is a warning. */
  failed(trigger: Trigger, error: unknown): void {
    this.#log[this.#deliveryFailing ? "debug" : "warn"]("delivery failed; retrying", { ...fieldsOf(trigger), error });
    this.#deliveryFailing = true;
  }
}

function fieldsOf({ type, id, data, function: name }: Trigger | Reply): LogFields {
  return { type, function: name, object: describeRef(data), stage: "stage" in data ? data.stage : undefined, id };
}
