import { EventType, type Hints, type Reply } from "../../../shared/events/protocol.ts";
import { describeRef } from "../../../shared/kube/objects.ts";
import type { Logger } from "../../../shared/log.ts";
import { Recent } from "../../../shared/recent.ts";
import type { Timing } from "../timing.ts";

type Loop = NonNullable<Hints["loop"]>;

/** Something that a pass did, and that makes a loop if it is done `limit` times within the window. */
interface Action extends Loop {
  key: string;
  limit: number;
}

const SAME_VALUE_LIMIT = 5;
const ANY_VALUE_LIMIT = 20;
const MAX_COUNTING = 1_000;
/** These fields get new values in ordinary progress: status, where it has no subresource, and unmoor's annotations. */
const PROGRESS = /^(status\b|metadata\.annotations\.unmoor\.dev\/)/;

/** Notices that one object's passes keep doing the same thing, and spaces them out until they stop. */
export class Brake {
  readonly #timing: Timing;
  readonly #times = new Map<string, number[]>();
  #engaged?: { loop: Loop; delayMs: number; lastAt: number; periodMs: number };

  constructor(timing: Timing) {
    this.#timing = timing;
  }

  /** The write that keeps being repeated, while the brake is engaged. */
  get loop(): Loop | undefined {
    return this.#engaged?.loop;
  }

  /** Whether it has counted anything that could become a loop. */
  get isCounting(): boolean {
    return this.#times.size > 0;
  }

  /** The least time until the next pass. */
  get delayMs(): number {
    return this.#engaged?.delayMs ?? 0;
  }

  /** When to check whether the loop has ended. That takes two of its periods, in case the other writer is slower than the brake. */
  get probeMs(): number | undefined {
    const engaged = this.#engaged;
    return engaged && Math.max(engaged.lastAt + 2 * engaged.periodMs - performance.now(), engaged.delayMs);
  }

  observe(reply: Reply): void {
    const now = performance.now();
    const actions = actionsOf(reply);
    const engaged = this.#engaged;
    if (!engaged) {
      this.#count(actions, now);
    } else if (actions.some(({ target, field }) => target === engaged.loop.target && field === engaged.loop.field)) {
      engaged.delayMs = Math.min(engaged.delayMs * 2, this.#timing.brakeCapMs);
      engaged.lastAt = now;
    } else if (reply.type !== EventType.reconcileFailed && now - engaged.lastAt >= 2 * engaged.periodMs) {
      this.#engaged = undefined;
    }
  }

  #count(actions: Action[], now: number): void {
    for (const [key, times] of this.#times) {
      const recent = times.filter((time) => now - time < this.#timing.brakeWindowMs);
      if (recent.length > 0) this.#times.set(key, recent);
      else this.#times.delete(key);
    }
    for (const { key, limit, target, field } of new Map(actions.map((action) => [action.key, action])).values()) {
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

/** The brakes of all parents. Most parents have none, and those that are only counting are forgotten after a while. */
export class Brakes<Item> {
  readonly #engaged = new Map<Item, Brake>();
  readonly #counting: Recent<Item, Brake>;
  readonly #timing: Timing;
  readonly #log: Logger;

  constructor(timing: Timing, log: Logger) {
    this.#counting = new Recent(timing.brakeWindowMs, MAX_COUNTING);
    this.#timing = timing;
    this.#log = log;
  }

  engaged(item: Item): Brake | undefined {
    return this.#engaged.get(item);
  }

  /** Shows a reply to the item's brake, and returns that brake. */
  observe(item: Item, functionName: string, reply: Reply): Brake {
    const brake = this.#engaged.get(item) ?? this.#counting.take(item) ?? new Brake(this.#timing);
    const before = brake.loop;
    brake.observe(reply);
    this.#engaged.delete(item);
    if (brake.loop) this.#engaged.set(item, brake);
    else if (brake.isCounting) this.#counting.set(item, brake);
    const fields = { function: functionName, object: describeRef(reply.data), ...(brake.loop ?? before) };
    if (brake.loop && !before) this.#log.warn("hot loop braked", fields);
    if (before && !brake.loop) this.#log.info("hot loop ended", fields);
    return brake;
  }

  forget(item: Item): void {
    this.#engaged.delete(item);
    this.#counting.take(item);
  }
}

function actionsOf({ type, data }: Reply): Action[] {
  const actions: Action[] = [];
  const add = (target: string, field: string, limit: number, value = ""): void => {
    actions.push({ target, field, limit, key: `${target}\n${field}\n${value}` });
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
  return actions;
}
