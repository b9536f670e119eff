// A trace in words.
import { isDeepStrictEqual } from "node:util";

const ACTIONS = {
  edit: "drops the children by an edit",
  namesake: "makes a ConfigMap web of their own",
  background: "deletes the parent in the background",
  foreground: "deletes the parent in the foreground",
  orphan: "deletes the parent with --cascade=orphan",
  namespace: "deletes the namespace",
};

/** The states from the first step up to this one. */
export function traceTo(last) {
  const states = [];
  for (let state = last; state.previous; state = state.previous) states.unshift(state);
  return states;
}

export function describeViolation({ rule, text, state }) {
  const lines = traceTo(state).map((each, index) => `${String(index + 1).padStart(4)}. ${describeStep(each)}`);
  return [`${rule}: ${text}`, ...lines].join("\n");
}

export function describeStep({ step, previous, world, passes }) {
  const { actor, slot, action, event, request, answer, fault } = step;
  const who = (slot ? `pass ${slot}` : actor).padEnd(21);
  if (fault === "crash") return `${who}crashes`;
  if (action) return `${who}${ACTIONS[action]}`;
  const start = event ? `starts${event.stale ? ` on an event ${event.stale}` : ""}: ` : "";
  const name = nameIn(request.value);
  const { refusal, lost, value } = answer.value;
  const notes = [
    ...changesBetween(previous.world.objects[name], world.objects[name]),
    refusal && `fails with ${refusal.status}`,
    lost && "the answer is lost",
    request.value.method === "get" && !refusal && !value && "absent",
    slot && !passes.some((pass) => pass.slot === slot) && "the pass ends",
  ].filter(Boolean);
  return `${who}${start}${describeRequest(request.value)}${notes.length > 0 ? ` (${notes.join("; ")})` : ""}`;
}

export function describeRequest(request) {
  const [{ kind }, , { subresource } = {}] = request.args;
  return [request.method, kind === "Namespace" ? "namespace" : shortened(nameIn(request)), subresource]
    .filter(Boolean)
    .join(" ");
}

function nameIn({ args: [target] }) {
  return target.metadata?.name ?? target.name ?? `${target.kind}s`;
}

function shortened(text) {
  return text.replace(/^\w+-unmoor-\w+$/, "witness").replace(/[\da-f]{8}-[\da-f-]{27}/g, "UID");
}

/** What decides an object's fate, as a sorted list of phrases that have no uid, time or digest in them. */
export function factsOf(object) {
  const { deletionTimestamp, finalizers = [], ownerReferences = [], labels = {}, annotations = {} } = object.metadata;
  return [
    ...(deletionTimestamp ? ["deleting"] : []),
    ...finalizers.map((name) => `finalizer ${name}`),
    ...ownerReferences.map(({ name }) => `owner ${name}`),
    ...Object.entries(labels).map(([key, value]) => `label ${key}=${value}`),
    ...Object.keys(annotations).map((key) => `annotation ${key}`),
    ...(object.status?.conditions ?? []).map(({ type, status, reason }) => `${type}=${status} ${reason}`),
  ]
    .map(shortened)
    .sort();
}

function changesBetween(before, after) {
  if (isDeepStrictEqual(before, after)) return [];
  if (!after) return ["gone"];
  const [old, next] = [before ? factsOf(before) : [], factsOf(after)];
  const changes = [
    ...next.filter((fact) => !old.includes(fact)).map((fact) => `+${fact}`),
    ...old.filter((fact) => !next.includes(fact)).map((fact) => `-${fact}`),
  ];
  // A mark's label says enough.
  const shown = changes.filter((change) => !/^.annotation .*UID$/.test(change)).join(", ");
  return [...(before ? [] : ["made"]), shown.replaceAll("unmoor.dev/", "")];
}
