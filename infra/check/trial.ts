import { randomBytes } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { type PassResult, runPass, type Target } from "../../shared/engine/engine.ts";
import { type Marker, markKey } from "../../shared/engine/marks.ts";
import { isUnavailable } from "../../shared/kube/errors.ts";
import { isDeleting, type KubeObject, type ObjectRef, objectKey } from "../../shared/kube/objects.ts";
import { type Logger, silentLogger } from "../../shared/log.ts";
import type { Bench } from "./bench.ts";
import { type Fault, type FaultMaker, Instance, type Interceptor, isWrite } from "./faults.ts";
import { type Guarantee, Violation } from "./guarantees.ts";
import type { Random } from "./random.ts";
import type { Sample } from "./sample.ts";
import { Scene } from "./scene.ts";

export type Phase = "create" | "update" | "delete";

export interface Setting {
  bench: Bench;
  fn: FunctionDefinition;
  sample: Sample;
  /** How long nothing may change before a run counts as stuck. */
  patienceMs: number;
  signal?: AbortSignal;
  log?: Logger;
}

/** Says what is still missing, or nothing once the goal is reached. */
export type Goal = (last: PassResult, quietMs: number) => Promise<Violation | undefined>;

const RESYNC_MS = 500;
const MAX_REWRITES = 25;

/** One life of the sample object, in a namespace of its own. It plays the watcher, and invokes the function itself. */
export class Trial {
  readonly setting: Setting;
  readonly scene: Scene;
  readonly random: Random;
  /** The guarantees that this run has put to the test. */
  readonly tried = new Set<Guarantee>();
  readonly strikes = new Set<string>();
  readonly writes: Record<Phase, number> = { create: 0, update: 0, delete: 0 };
  /** Replaced by a version that is watched more closely, once deletion is near. */
  fn: FunctionDefinition;
  /** Noticed inside a pass, where throwing would only make the function retry. */
  violation?: Violation;
  phase: Phase = "create";
  makeFault?: FaultMaker;
  #fault: Fault = {};
  /** The engine remembers things for each client, so one serves until it crashes, as a warm process would. */
  readonly #idle: Instance[] = [];
  #rewrites = new Map<string, number>();

  constructor(setting: Setting, random: Random) {
    this.setting = setting;
    this.random = random;
    this.fn = setting.fn;
    this.scene = new Scene(setting.bench, setting.sample, `check-${randomBytes(4).toString("hex")}`);
  }

  get marker(): Marker {
    return { function: this.fn.name, parent: this.scene.parent };
  }

  enter(phase: Phase): void {
    this.phase = phase;
    this.#rewrites = new Map();
    const strike = (what: string): unknown => this.strikes.add(`${phase}: ${what}`);
    this.#fault = this.makeFault?.({ random: this.random, strike }) ?? {};
  }

  /** Delivers one event. Undefined if it was dropped or its last invocation died. */
  async deliver(): Promise<PassResult | undefined> {
    const { bench, log = silentLogger } = this.setting;
    const { namespace, name, uid } = this.scene.parent;
    const key = markKey(this.marker);
    const marked = bench.history.present().filter(({ metadata }) => metadata.labels?.[key] !== undefined).length;
    const event = { namespace, name, uid, hints: { marked, namespaceActive: !this.scene.terminating } };
    let last: PassResult | undefined;
    const invoke = async (target: Target): Promise<void> => {
      const instance = this.#idle.pop() ?? new Instance(bench.client);
      instance.intercept = this.#interceptor();
      const { client } = instance;
      const result = await runPass(this.fn, target, { reader: client, writer: client, log }).catch((error: unknown) => {
        if (!isUnavailable(error)) throw error;
        return undefined;
      });
      last = result;
      if (result) this.#countRewrites(result);
      if (!instance.crashed) this.#idle.push(instance);
    };
    await (this.#fault.deliver ? this.#fault.deliver(event, invoke) : invoke(event));
    if (this.violation) throw this.violation;
    return last;
  }

  /** Delivers an event for each change, until a pass writes nothing and the goal is reached. */
  async drive(goal: Goal, patienceMs = this.setting.patienceMs): Promise<void> {
    const { bench, signal } = this.setting;
    const changes = (): number => bench.history.changesIn(this.scene.namespace) + this.writes[this.phase];
    const deadline = Date.now() + Math.max(patienceMs * 10, 120_000);
    let [seen, changedAt] = [changes(), Date.now()];
    let missing: Violation | undefined;
    for (;;) {
      signal?.throwIfAborted();
      const [startedAt, writesBefore] = [Date.now(), this.writes[this.phase]];
      const last = await this.deliver();
      const wrote = this.writes[this.phase] > writesBefore;
      if (changes() !== seen) [seen, changedAt] = [changes(), Date.now()];
      const quietMs = Math.max(startedAt - changedAt, 0);
      if (last && !wrote) {
        missing = await goal(last, quietMs);
        if (!missing) return;
      }
      if (quietMs > patienceMs || Date.now() > deadline) {
        throw missing ?? new Violation("G4", `the ${this.phase} never came to rest`);
      }
      const resyncAt = Date.now() + RESYNC_MS;
      while (!wrote && Date.now() < resyncAt && changes() === seen) await delay(40);
    }
  }

  #interceptor(): Interceptor {
    const isParent = (ref: ObjectRef): boolean => objectKey(ref) === objectKey(this.scene.parent);
    let sawDeletion = false;
    return (call, send) => {
      const observed = async (): Promise<unknown> => {
        const { verb, ref } = call;
        const tooLate = sawDeletion && (verb === "apply" || verb === "create");
        const answer = await send();
        if (ref && verb === "get" && isParent(ref) && answer) sawDeletion ||= isDeleting(answer as KubeObject);
        if (!ref || !isWrite(call)) return answer;
        this.writes[this.phase]++;
        this.scene.touched.set(objectKey(ref), { ...ref, uid: undefined });
        const message = `${ref.kind} ${ref.name} was applied by an invocation that had seen the deletion timestamp`;
        if (tooLate) this.violation ??= new Violation("G1", message);
        return answer;
      };
      return this.#fault.intercept ? this.#fault.intercept(call, observed) : observed();
    };
  }

  #countRewrites({ data }: PassResult): void {
    for (const { verb, target, fields = [] } of data.writes ?? []) {
      if (verb === "call") continue;
      const write = `${verb} ${target}${fields.length > 0 ? ` (${fields.join(", ")})` : ""}`;
      const count = (this.#rewrites.get(write) ?? 0) + 1;
      this.#rewrites.set(write, count);
      if (count < MAX_REWRITES) continue;
      this.violation ??= new Violation("G4", `it does not settle: this write came ${count} times: ${write}`);
    }
  }
}
