// What must hold. The rules go by the model's own history and by the order that each subject states. They use nothing
// of the engine's, and read no mark to learn whose an object is.
import { isDeepStrictEqual } from "node:util";
import { DELETIONS, PARENT } from "./subjects.ts";

/**
 * `made` says when a pass made each object that is still there: "early", or "late" if the user had by then dropped
 * the children or asked for the deletion. The history also gains `edited`, `deletion`, `ready` and `cleaned`.
 */
export const NO_HISTORY = { made: {} };

/** A change has the `actor`, its `request`, the user's `action`, and the objects by name `before` and `after`. */
export function historyAfter(history, { actor, action, request, before, after }) {
  const { edited, deletion } = history;
  const made = Object.keys(after).flatMap((name) => {
    const when = before[name] ? history.made[name] : actor === "pass" && (edited || deletion ? "late" : "early");
    return when ? [[name, when]] : [];
  });
  const saysReady = after[PARENT]?.status?.conditions?.some(
    ({ type, status }) => type === "Ready" && status === "True",
  );
  return {
    made: Object.fromEntries(made.sort()),
    edited: edited || action === "edit",
    deletion: DELETIONS.includes(action) ? action : deletion,
    // Ready before the deletion is the promise that the holds, the finalizer and the input are in place.
    ready: Boolean(history.ready || (saysReady && !deletion)),
    cleaned: history.cleaned || request.method === "call",
  };
}

/** The violations in one change. Each has its `rule`, a `text`, and the name of the `object` that it is about. */
export function judgeChange(order, history, change) {
  const { actor, request, before, after } = change;
  if (actor === "user") return [];
  const isLive = (object) => object && !object.metadata.deletionTimestamp;
  const deleted = Object.keys(before).filter((name) => isLive(before[name]) && !isLive(after[name]));
  const cleanups = request.method === "call" ? [request.args[0].name] : [];
  const facts = { ...change, ...history, order, deleted, cleanups };
  return [keepsOrder, sparesOrphans, touchesOnlyOurs, hasItsInput].flatMap((rule) => [...rule(facts)]);
}

/** Nothing of a stage is deleted or run until all of the earlier stages is absent or has run. */
function* keepsOrder({ order, actor, before, deleted, cleanups, made, ready, cleaned }) {
  const isPending = ({ child, member, cleanup }) => (cleanup ? !cleaned : made[child] || before[member]);
  for (const [index, { child, member, cleanup }] of order.entries()) {
    const isHeld = made[child] || (member && (ready || actor === "pass"));
    if (!cleanups.includes(cleanup) && !(isHeld && deleted.includes(child ?? member))) continue;
    for (const earlier of order.slice(0, index).filter(isPending)) {
      const [object] = Object.values(earlier);
      const event = cleanup ? `${cleanup} runs` : `${child ?? member} is deleted`;
      const text = `${event} before ${object} ${earlier.cleanup ? "has run" : "is gone"}`;
      yield { rule: "order", object, text, late: made[object] === "late" || made[child] === "late" };
    }
  }
}

/** An orphan deletion runs no cleanup, and keeps each member and each child that the parent had and wanted. */
function* sparesOrphans({ order, deletion, deleted, cleanups, made, edited }) {
  if (deletion !== "orphan") return;
  for (const { child, member, cleanup } of order) {
    const object = child ?? member ?? cleanup;
    const isKept = member || (made[child] === "early" && !edited);
    if (cleanups.includes(cleanup)) yield { rule: "orphan", object, text: `${cleanup} runs in an orphan deletion` };
    if (isKept && deleted.includes(object))
      yield { rule: "orphan", object, text: `an orphan deletion loses ${object}` };
  }
}

/** A pass deletes only what its user has given up, and changes no more of others' objects than its own marks. */
function* touchesOnlyOurs({ order, actor, before, after, deleted, cleanups, made, edited, deletion }) {
  if (actor !== "pass") return;
  const isMember = (name) => order.some(({ member }) => member === name);
  const mayDelete = (name) => {
    if (made[name]) return deletion || edited;
    return name === PARENT ? deletion === "namespace" : deletion && isMember(name);
  };
  for (const object of [...deleted.filter((name) => !mayDelete(name)), ...(deletion ? [] : cleanups)]) {
    yield { rule: "ownership", object, text: `a pass removes ${object}, which nobody has given up to it` };
  }
  for (const object of Object.keys(after).filter((name) => before[name] && !made[name] && name !== PARENT)) {
    const mayMark = isMember(object) || object === "key";
    const [old, next] = [before[object], after[object]].map(mayMark ? withoutMarks : (whole) => whole);
    if (isDeepStrictEqual(old, next)) continue;
    yield { rule: "ownership", object, text: `a pass changes ${object}, which is somebody else's` };
  }
}

function* hasItsInput({ request, cleanups, ready }) {
  if (cleanups.length === 0 || !ready || request.args[1].hasInput) return;
  yield { rule: "input", object: "key", text: `${cleanups[0]} runs without its input` };
}

/** The violations in a state that no controller and no further pass would change. */
export function judgeEnd(order, { made, edited, deletion, ready, cleaned }, objects) {
  const tornDown = deletion && deletion !== "orphan";
  const mustGo = (name) => {
    if (deletion === "namespace" || objects[name].metadata.deletionTimestamp) return true;
    if (order.some(({ child }) => child === name)) return made[name] && (tornDown || (edited && !deletion));
    if (order.some(({ member }) => member === name)) return tornDown && ready;
    return made[name] && deletion;
  };
  const left = Object.keys(objects).flatMap((object) => {
    if (mustGo(object)) return { rule: "end", object, text: `${object} never goes` };
    const marked = deletion && marksOn(objects[object]).length > 0;
    return marked ? { rule: "end", object, text: `${object} keeps a mark` } : [];
  });
  const skipped = order.filter(({ cleanup }) => cleanup && tornDown && ready && !cleaned);
  return [...left, ...skipped.map(({ cleanup }) => ({ rule: "end", object: cleanup, text: `${cleanup} never runs` }))];
}

const isOurKey = (key) => key.includes("unmoor.dev/");

/** The keys of unmoor's labels and annotations on an object, and its finalizers. */
export function marksOn({ metadata: { labels = {}, annotations = {}, finalizers = [] } }) {
  return [...Object.keys(labels), ...Object.keys(annotations), ...finalizers].filter(isOurKey);
}

function withoutMarks({ metadata: { labels, annotations, finalizers = [], ownerReferences }, ...body }) {
  const entries = Object.entries({ ...labels, ...annotations }).filter(([key]) => !isOurKey(key));
  return { body, entries, ownerReferences, finalizers: finalizers.filter((name) => !isOurKey(name)) };
}
