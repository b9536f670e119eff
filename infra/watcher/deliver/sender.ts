import type { Reply, Trigger } from "../../../shared/events/protocol.ts";
import type { Timing } from "../timing.ts";

/** Hands an event over. Undefined means that a broker has taken it, and that the reply will come separately. */
export type Deliver = (trigger: Trigger, signal: AbortSignal) => Promise<Reply | undefined>;

/** The sink was reached and turned the event down, so trying again soon is unlikely to help. */
export class RejectedError extends Error {
  override readonly name = "RejectedError";
}

/** Pairs each trigger with its reply, whether that is the response or comes by itself. */
export class Courier {
  readonly #deliver: Deliver;
  readonly #timing: Timing;
  readonly #inFlight = new Map<string, { answer(reply: Reply): void; fail(error: Error): void }>();

  constructor(deliver: Deliver, timing: Timing) {
    this.#deliver = deliver;
    this.#timing = timing;
  }

  async send(trigger: Trigger): Promise<Reply> {
    const delivery = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    let open = true;
    try {
      return await new Promise<Reply>((answer, reject) => {
        const fail = (error: Error): void => {
          reject(error);
          delivery.abort(error);
        };
        const allow = (ms: number): void => {
          clearTimeout(timer);
          if (open) timer = setTimeout(() => fail(new Error(`no reply within ${ms / 1000} s`)), ms);
        };
        // First, because a broker may bring the reply before it has acknowledged the trigger.
        this.#inFlight.set(trigger.id, { answer, fail });
        allow(this.#timing.deliveryTimeoutMs);
        this.#deliver(trigger, delivery.signal).then(
          (reply) => (reply ? answer(reply) : allow(this.#timing.replyTimeoutMs)),
          reject,
        );
      });
    } finally {
      open = false;
      clearTimeout(timer);
      this.#inFlight.delete(trigger.id);
    }
  }

  /** False when the reply answers nothing in flight. */
  receive(reply: Reply): boolean {
    const waiting = this.#inFlight.get(reply.inreplyto ?? "");
    this.#inFlight.delete(reply.inreplyto ?? "");
    waiting?.answer(reply);
    return waiting !== undefined;
  }

  abandon(): void {
    for (const { fail } of this.#inFlight.values()) fail(new Error("the watcher is stopping"));
  }
}
