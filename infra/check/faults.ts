import { setTimeout as delay } from "node:timers/promises";
import type { Target } from "../../shared/engine/engine.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { ApiError, UnreachableError } from "../../shared/kube/errors.ts";
import { describeRef, type KubeObject, type Manifest, type ObjectRef, refTo } from "../../shared/kube/objects.ts";
import { pick, type Random } from "./random.ts";

/** One request of a function. */
export interface Call {
  verb: "get" | "list" | "create" | "apply" | "patch" | "delete";
  /** Absent for a list. */
  ref?: ObjectRef;
  /** Ends the invocation: every later request of it fails. */
  crash(): void;
}

export type Interceptor = (call: Call, send: () => Promise<unknown>) => Promise<unknown>;

/** What goes wrong during one phase of an object's life. */
export interface Fault {
  intercept?: Interceptor;
  /** Turns one event into the invocations that it causes. */
  deliver?(event: Target, invoke: (event: Target) => Promise<void>): Promise<void>;
}

/** Makes a fault for each phase. It says what it did through `strike`. */
export type FaultMaker = (tools: { random: Random; strike(what: string): void }) => Fault;

const VERBS = new Set(["get", "list", "create", "apply", "patch", "delete"]);
const STRIKES_PER_PHASE = 6;

export function isWrite({ verb }: Call): boolean {
  return verb !== "get" && verb !== "list";
}

function describeCall({ verb, ref }: Call): string {
  return ref ? `${verb} ${describeRef({ kind: ref.kind, name: ref.name })}` : verb;
}

/** Stands for one process that serves the function. */
export class Instance {
  readonly client: KubeClient;
  crashed = false;
  intercept: Interceptor = (_call, send) => send();

  constructor(real: KubeClient) {
    const crash = (): void => {
      this.crashed = true;
    };
    this.client = new Proxy(real, {
      get: (target, name) => {
        const member: unknown = Reflect.get(target, name);
        if (typeof member !== "function") return member;
        return async (...args: unknown[]) => {
          if (this.crashed) throw new UnreachableError("the invocation has crashed");
          const send = async (): Promise<unknown> => member.apply(target, args);
          const subject = args[0] as ObjectRef | Manifest | KubeObject;
          // An Event is no part of an object's life, and may be lost.
          if (!VERBS.has(String(name)) || (name === "create" && subject.kind === "Event")) return send();
          const ref = name === "list" ? undefined : "metadata" in subject ? refTo(subject) : subject;
          return this.intercept({ verb: name as Call["verb"], ref, crash }, send);
        };
      },
    });
  }
}

/** The write succeeds, and the function never hears of it. It dies there, or else carries on. */
export function afterWrite(position: number, effect: "crash" | "lost response"): FaultMaker {
  return ({ strike }) => {
    let writes = 0;
    return {
      async intercept(call, send) {
        const answer = await send();
        if (!isWrite(call) || ++writes !== position) return answer;
        strike(`${effect} after ${describeCall(call)}`);
        if (effect === "crash") call.crash();
        throw new UnreachableError("the connection was lost");
      },
    };
  };
}

export function refusals(status: 409 | 429 | 500): FaultMaker {
  return ({ random, strike }) => {
    let struck = 0;
    return {
      async intercept(call, send) {
        const eligible = struck < STRIKES_PER_PHASE && (status !== 409 || isWrite(call));
        if (!eligible || (random() > 0.3 && (struck > 0 || !isWrite(call)))) return send();
        struck++;
        strike(`${status} for ${describeCall(call)}`);
        throw new ApiError(status, describeCall(call), { message: `HTTP ${status}, injected by unmoor check` });
      },
    };
  };
}

export const repeatedEvents: FaultMaker = ({ strike }) => ({
  async deliver(event, invoke) {
    strike("every event three times");
    for (let count = 0; count < 3; count++) await invoke(event);
  },
});

/** `past` lasts through the phases, so that an event from the creation can arrive during the deletion. */
export function reorderedEvents(past: Target[] = []): FaultMaker {
  return ({ random, strike }) => ({
    async deliver(event, invoke) {
      // The first is for an earlier object of this name.
      if (past.length === 0) past.push({ ...event, uid: "00000000-0000-4000-8000-000000000000" });
      strike("old events between new ones");
      await invoke(pick(random, past) ?? event);
      past.push(event);
      await invoke(event);
    },
  });
}

export const droppedEvents: FaultMaker = ({ random, strike }) => {
  let struck = 0;
  return {
    async deliver(event, invoke) {
      if (struck === STRIKES_PER_PHASE || (struck > 0 && random() > 0.6)) return invoke(event);
      struck++;
      strike("events dropped");
    },
  };
};

export const twoAtOnce: FaultMaker = ({ random, strike }) => ({
  async intercept(_call, send) {
    await delay(random() * 15);
    return send();
  },
  async deliver(event, invoke) {
    strike("two invocations at once");
    await Promise.all([invoke(event), invoke(event)]);
  },
});
