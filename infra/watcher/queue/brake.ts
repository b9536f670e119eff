import { EventType, type Hints, type Reply } from "../../../shared/events/protocol.ts";
import { describeRef } from "../../../shared/kube/objects.ts";
import type { Timing } from "../timing.ts";

type Loop = NonNullable<Hints["loop"]>;

/** Something that a pass did, and that makes a loop if it is done `limit` times within the window. */
interface Act extends Loop {
  key: string;
  limit: number;
}

const SAME_VALUE_LIMIT = 5;
const ANY_VALUE_LIMIT = 20;
/** Fields that change with ordinary progress: status without its subresource, and our own records. */
const PROGRESS = /^(status\b|metadata\.annotations\.unmoor\.dev\/)/;

/** Notices that one object's passes keep doing the same thing, and spaces them out until they stop. */
export class Brake {
  readonly #timing: Timing;
  readonly #times = new Map<string, number[]>();
  #engaged?: { loop: Loop; delayMs: number; lastAt: number; periodMs: number };

  constructor(timing: Timing) {
    this.#timing = timing;
  }

  /** What keeps coming back, while the brake is on. */
  get loop(): Loop | undefined {
    return this.#engaged?.loop;
  }

  /** False when there is nothing to remember. */
  get isCounting(): boolean {
    return this.#times.size > 0;
  }

  /** The least time until the next pass. */
  get delayMs(): number {
    return this.#engaged?.delayMs ?? 0;
  }

  /** When to look whether the loop has ended. An opponent slower than the brake must not pass for gone. */
  get probeMs(): number | undefined {
    const engaged = this.#engaged;
    return engaged && Math.max(engaged.lastAt + 2 * engaged.periodMs - performance.now(), engaged.delayMs);
  }

  observe(reply: Reply): void {
    const now = performance.now();
    const acts = actsOf(reply);
    const engaged = this.#engaged;
    if (!engaged) {
      this.#count(acts, now);
    } else if (acts.some(({ target, field }) => target === engaged.loop.target && field === engaged.loop.field)) {
      engaged.delayMs = Math.min(engaged.delayMs * 2, this.#timing.brakeCapMs);
      engaged.lastAt = now;
    } else if (reply.type !== EventType.reconcileFailed && now - engaged.lastAt >= 2 * engaged.periodMs) {
      this.#engaged = undefined;
    }
  }

  #count(acts: Act[], now: number): void {
    for (const [key, times] of this.#times) {
      const recent = times.filter((time) => now - time < this.#timing.brakeWindowMs);
      if (recent.length > 0) this.#times.set(key, recent);
      else this.#times.delete(key);
    }
    for (const { key, limit, target, field } of new Map(acts.map((act) => [act.key, act])).values()) {
      const times = [...(this.#times.get(key) ?? []), now];
      this.#times.set(key, times);
      if (times.length < limit) continue;
      const periodMs = (now - Math.min(...times)) / (limit - 1);
      this.#engaged = { loop: { target, field }, delayMs: this.#timing.brakeBaseMs, lastAt: now, periodMs };
      this.#times.clear();
      return;
    }
  }
}

function actsOf({ type, data }: Reply): Act[] {
  const acts: Act[] = [];
  const add = (target: string, field: string, limit: number, value = ""): void => {
    acts.push({ target, field, limit, key: `${target}\n${field}\n${value}` });
  };
  for (const { verb, target, fields, digest } of data.writes ?? []) {
    // A call outside the cluster is made on every pass by design.
    if (verb === "call") continue;
    const whole = verb === "create" || verb === "delete";
    for (const field of fields?.length && !whole ? fields : [whole ? "existence" : verb]) {
      if (whole || digest) add(target, field, SAME_VALUE_LIMIT, `${verb} ${digest}`);
      if (verb !== "status" && !PROGRESS.test(field)) add(target, field, ANY_VALUE_LIMIT);
    }
  }
  if (type === EventType.stageCompleted) add(describeRef(data), `teardown stage ${data.stage}`, SAME_VALUE_LIMIT);
  else if (data.requeueAfterSeconds === 0) add(describeRef(data), "requeueAfterSeconds", ANY_VALUE_LIMIT);
  return acts;
}
