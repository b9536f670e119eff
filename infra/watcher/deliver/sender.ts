import type { Reply, Trigger } from "../../../shared/events/protocol.ts";
import type { Timing } from "../timing.ts";

/** Delivers an event. A result of undefined means that a broker has taken it, and that the reply will come separately. */
export type Deliver = (trigger: Trigger, signal: AbortSignal) => Promise<Reply | undefined>;

/** The sink was reached and turned the event down, so trying again soon is unlikely to help. */
export class RejectedError extends Error {
  override readonly name = "RejectedError";
}

/** Delivers each event and waits for its reply, which is either the response or a later event from a broker. */
export class Sender {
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
        const setDeadline = (ms: number): void => {
          clearTimeout(timer);
          if (open) timer = setTimeout(() => fail(new Error(`no reply within ${ms / 1000} s`)), ms);
        };
        // This comes before the delivery, because a broker may bring the reply before it has acknowledged the event.
        this.#inFlight.set(trigger.id, { answer, fail });
        setDeadline(this.#timing.deliveryTimeoutMs);
        this.#deliver(trigger, delivery.signal).then(
          (reply) => (reply ? answer(reply) : setDeadline(this.#timing.replyTimeoutMs)),
          reject,
        );
      });
    } finally {
      open = false;
      clearTimeout(timer);
      this.#inFlight.delete(trigger.id);
    }
  }

  /** Takes a reply that came through a broker. Returns false if it answers no event in flight. */
  receive(reply: Reply): boolean {
    const waiting = this.#inFlight.get(reply.inreplyto ?? "");
    this.#inFlight.delete(reply.inreplyto ?? "");
    waiting?.answer(reply);
    return waiting !== undefined;
  }

  /** Fails every event in flight. */
  abandon(): void {
    for (const { fail } of this.#inFlight.values()) fail(new Error("the watcher is stopping"));
  }
}
