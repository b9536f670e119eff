// A world is the objects of the model with its history. Worlds never change, and equal ones are the same value, so each
// request is served and judged once in each world, however many schedules lead there.
import { ApiServer, FIRST_VERSION, Refusal } from "./api-server.ts";
import { CONTROLLERS } from "./controllers.ts";
import { historyAfter, judgeChange, NO_HISTORY } from "./rules.ts";
import { setUp } from "./subjects.ts";

export const HOME = "home";

/** Gives a function that turns equal JSON into one `{ id, text, value }`. */
export function interning() {
  const known = new Map();
  return (value) => {
    const text = JSON.stringify(value);
    if (!known.has(text)) known.set(text, { id: known.size, text, value });
    return known.get(text);
  };
}

export function isRead({ method }) {
  return method === "get" || method === "list";
}

export class Worlds {
  #order;
  #intern;
  #known = new Map();
  first;

  constructor(subject, intern) {
    this.#order = subject.order;
    this.#intern = intern;
    const server = new ApiServer();
    for (const { method, args } of setUp(subject, HOME)) server[method](...args);
    const stored = Object.values(server.objects).map((object) => this.#stored(object));
    this.first = this.#world(stored, server.births, NO_HISTORY);
  }

  /**
   * Serves a request. It gives the next `world`, the `answer`, the uids of the objects that have `changed`, and the
   * `violations`. Stored objects have no version, since only its sender's `versions`, by uid, can tell two apart.
   */
  serve(world, { actor, action, request, versions }) {
    const key = `${actor} ${request.id} ${versions?.id}`;
    if (!world.served.has(key)) {
      world.served.set(key, this.#serve(world, { actor, action, request: request.value }, versions?.value));
    }
    return world.served.get(key);
  }

  #serve(world, step, versions = {}) {
    const before = {};
    for (const [name, object] of Object.entries(world.objects)) {
      before[name] = withVersion(object, String(versions[object.metadata.uid]?.current ?? FIRST_VERSION));
    }
    const server = new ApiServer(before, world.births);
    const answer = this.#intern(answerOf(server, step.request));
    if (isRead(step.request)) return { world, answer, changed: [], violations: [] };

    const after = server.objects;
    const isSame = ({ value }) => before[value.metadata.name] === after[value.metadata.name];
    const written = Object.keys(after).filter((name) => before[name] !== after[name]);
    const stored = [...world.stored.filter(isSame), ...written.map((name) => this.#stored(after[name]))];
    const change = { ...step, before, after };
    return {
      world: this.#world(stored, server.births, historyAfter(world.history, change)),
      answer,
      changed: world.stored.filter((object) => !isSame(object)).map(({ value }) => value.metadata.uid),
      violations: judgeChange(this.#order, world.history, change),
    };
  }

  #stored(object) {
    return this.#intern(withVersion(object, undefined));
  }

  #world(stored, births, history) {
    stored.sort((a, b) => (a.value.metadata.name < b.value.metadata.name ? -1 : 1));
    const key = JSON.stringify([stored.map(({ id }) => id), Object.entries(births).sort(), history]);
    if (!this.#known.has(key)) {
      const list = stored.map(({ value }) => value);
      const objects = Object.fromEntries(list.map((object) => [object.metadata.name, object]));
      const controllerSteps = Object.entries(CONTROLLERS).flatMap(([actor, requestsFor]) =>
        requestsFor(list).map((request) => ({ actor, request: this.#intern(request) })),
      );
      const id = this.#known.size;
      this.#known.set(key, { id, stored, objects, births, history, controllerSteps, served: new Map() });
    }
    return this.#known.get(key);
  }
}

function withVersion(object, resourceVersion) {
  return { ...object, metadata: { ...object.metadata, resourceVersion } };
}

function answerOf(server, { method, args }) {
  try {
    return { value: method === "call" ? undefined : server[method](...args) };
  } catch (error) {
    if (error instanceof Refusal) return { refusal: { ...error } };
    throw error;
  }
}
