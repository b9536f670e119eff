// The steps that can follow a state. A state is a world, the passes that are running in it, and what is `left` of the
// bound. It also has the `step` that led to it, and the state `previous` to that.
//
// A running pass cannot be copied, but it does the same whenever it gets the same answers. So a pass is a `point` in a
// tree of all the answers that it has ever had, and the engine runs only to add a branch to that tree.
import { UNKNOWN_NAME } from "../../shared/events/protocol.ts";
import { uidOf } from "./api-server.ts";
import { FAILED, LOST, startPass } from "./pass.ts";
import { marksOn } from "./rules.ts";
import { DELETIONS, PARENT, userRequests } from "./subjects.ts";
import { HOME, interning, isRead, Worlds } from "./world.ts";

export const UNDISTURBED = { preemptions: 0, overlaps: 0, faults: 0 };

export class Scheduler {
  /** How many passes of the engine have been run. */
  runs = 0;
  #subject;
  #intern = interning();
  #worlds;
  #userSteps;
  #roots = new Map();
  #points = 0;
  #versions = new Map();

  /** `only` names the user's actions, where not all are wanted. */
  constructor(subject, only?) {
    this.#subject = subject;
    this.#worlds = new Worlds(subject, this.#intern);
    this.#userSteps = Object.entries(userRequests(HOME))
      .filter(([action]) => only?.includes(action) ?? true)
      .map(([action, request]) => ({ actor: "user", action, request: this.#intern(request) }));
  }

  first(bound) {
    return { world: this.#worlds.first, passes: [], left: bound };
  }

  /** The steps within the bound, each with what it has `left` of that. `current` is the pass that took the last. */
  steps({ world, passes, current, left }) {
    const starts = eventsIn(world).map((event) => ({
      actor: "pass",
      slot: passes[0]?.slot === 1 ? 2 : 1,
      event,
      index: 0,
    }));
    const all = [
      ...world.controllerSteps,
      ...passes.flatMap(stepsOf),
      ...(passes.length < 2 ? starts : []),
      ...this.#userSteps.filter((step) => isOpen(step, world)),
    ];
    return all.flatMap((step) => {
      const preemptions = left.preemptions - Number(Boolean(current) && step.slot !== current.slot);
      const overlaps = left.overlaps - Number(Boolean(step.event) && passes.length > 0);
      const faults = left.faults - Number(Boolean(step.fault || step.event?.stale || step.action === "namesake"));
      return Math.min(preemptions, overlaps, faults) < 0 ? [] : { ...step, left: { preemptions, overlaps, faults } };
    });
  }

  /** The state after a step. */
  async take(state, step) {
    if (step.actor !== "pass") return this.#after(state, step, this.#worlds.serve(state.world, step));
    if (step.fault === "crash") return this.#after(state, step, { world: state.world, changed: [], violations: [] });

    const pass = step.event
      ? await this.#start(state.world, step)
      : state.passes.find(({ slot }) => slot === step.slot);
    const { point } = pass;
    const request = point.requests[step.index];
    const served = this.#serve(state.world, request, pass.versions, step.fault);
    const next = this.#after(state, { ...step, request }, served);
    const answers = point.requests.map((_, index) => (index === step.index ? served.answer : pass.answers[index]));
    const moved = { ...pass, answers, versions: served.versions };
    if (answers.every(Boolean)) {
      moved.point = point.branches.get(keyOf(answers)) ?? (await this.#run(served.world, moved, point, answers));
      moved.answers = [];
    }
    return moved.point.requests.length > 0 ? { ...next, passes: [...next.passes, moved], current: moved } : next;
  }

  async #start(world, { slot, event }) {
    const { id } = this.#intern(event);
    const pass = { slot, event, answers: [], versions: this.#intern({}) };
    if (!this.#roots.has(id)) this.#roots.set(id, await this.#run(world, pass, undefined, []));
    return { ...pass, point: this.#roots.get(id) };
  }

  #serve(world, request, versions, fault?) {
    if (fault === "error") return { world, answer: this.#intern(FAILED), changed: [], violations: [], versions };
    const served = this.#worlds.serve(world, { actor: "pass", request, versions });
    const answer = fault === "lost" ? this.#intern(LOST) : served.answer;
    return { ...served, answer, versions: this.#versionsAfter(versions, served.changed, answer) };
  }

  /** It leaves out the pass that took the step. */
  #after(state, step, { world, answer, changed, violations }) {
    const passes = state.passes
      .filter(({ slot }) => slot !== step.slot)
      .map((pass) => ({ ...pass, versions: this.#versionsAfter(pass.versions, changed) }));
    return { world, passes, left: step.left, step: { ...step, answer, violations }, previous: state };
  }

  /**
   * A pass can only tell whether a version is one that it was `told`. So each pass has a numbering of its own, in which
   * an object's `current` version is one higher however often it has changed since, and far more states are equal.
   */
  #versionsAfter(versions, changed, answer?) {
    const key = `${versions.id} ${changed} ${answer?.id}`;
    if (!this.#versions.has(key)) {
      const next = { ...versions.value };
      for (const uid of changed) if (next[uid]) next[uid] = { told: next[uid].told, current: next[uid].told + 1 };
      for (const { metadata } of [answer?.value.value ?? []].flat()) {
        const told = Number(metadata.resourceVersion);
        next[metadata.uid] = { told, current: told };
      }
      this.#versions.set(key, this.#intern(Object.fromEntries(Object.entries(next).sort())));
    }
    return this.#versions.get(key);
  }

  /**
   * Adds the branch that follows `answers` at the point `from`, and gives its first point. It takes a new pass there,
   * and lets it run on undisturbed to its end, since the search is going to ask for that.
   */
  async #run(world, { event, versions }, from, answers) {
    this.runs++;
    const resume = startPass(this.#subject, { namespace: HOME, name: event.name, uid: event.uid, hints: event.hints });
    const answer = (batch) => resume(batch.map(({ text }) => JSON.parse(text)));
    const past = [];
    for (let point = from; point; point = point.from) past.unshift(point);
    for (const point of past) {
      const requests = await answer(point.answers);
      if (requests.some((request, index) => JSON.stringify(request) !== point.requests[index]?.text)) {
        throw new Error(`the same answers led a pass to other requests: ${JSON.stringify(requests)}`);
      }
    }
    const branch = [];
    do {
      const requests = (await answer(answers)).map(this.#intern);
      const point = { id: this.#points++, from, answers, requests, branches: new Map() };
      from?.branches.set(keyOf(answers), point);
      branch.push(point);
      from = point;
      answers = requests.map((request) => {
        const served = this.#serve(world, request, versions);
        ({ world, versions } = served);
        return served.answer;
      });
    } while (answers.length > 0);
    return branch[0];
  }
}

/** Equal for two states that have the same futures, given the same bound. */
export function stateKey({ world, passes, current }) {
  const parts = passes.map(({ point, answers, versions }) => `${point.id} ${keyOf(answers)} ${versions.id}`);
  return `${world.id}|${parts.join("|")}|${current ? "current" : ""}`;
}

function keyOf(answers) {
  return answers.map((answer) => answer?.id).join();
}

/** Requests that were sent together may arrive in any order. Each may fail, and a write may lose its answer. */
function stepsOf({ slot, point, answers }) {
  const sends = point.requests.flatMap(({ value }, index) => {
    const faults = isRead(value) ? [undefined, "error"] : [undefined, "error", "lost"];
    return answers[index] ? [] : faults.map((fault) => ({ actor: "pass", slot, index, fault }));
  });
  return [...sends, { actor: "pass", slot, fault: "crash" }];
}

/** The user edits at most once and deletes once, and may take the name `web` whenever it is free. */
function isOpen({ action }, { history, objects }) {
  if (action === "namesake") return !objects.web && history.deletion !== "namespace";
  return !history.deletion && (DELETIONS.includes(action) || !history.edited);
}

/** The event that the watcher would send now, one from before anything happened, and one about an earlier parent. */
function eventsIn(world) {
  if (world.events) return world.events;
  const uid = uidOf(PARENT, 1);
  const marked = Object.values(world.objects).filter((object) => marksOn(object).some((key) => key.endsWith(uid)));
  // A finalizer alone does not tell the watcher the name of a parent that has gone.
  const isNamed = world.objects[PARENT] || marked.some(({ metadata }) => metadata.annotations);
  world.events = [
    { name: isNamed ? PARENT : UNKNOWN_NAME, uid, hints: { marked: marked.length } },
    { name: PARENT, uid, hints: { marked: 0, namespaceActive: true }, stale: "from before anything happened" },
    { name: PARENT, uid: uidOf(PARENT, 0), hints: { marked: 9 }, stale: "about an earlier parent of that name" },
  ];
  return world.events;
}
