import { isRecord, tryParseJson } from "../../../shared/json.ts";

/** The namespace of every object that names no other. */
export const HOME = "town";

/** `Deployment web`. A witness's name ends in a digest, so it is just called `witness`. */
export function labelOf({ kind, namespace = HOME, name }) {
  return `${kind} ${namespace === HOME ? "" : `${namespace}/`}${/-unmoor-\w+$/.test(name) ? "witness" : name}`;
}

/** What a write did to an object: `+fact`, `-fact` or `fact=value`, in alphabetical order. */
export function changesBetween(before, after) {
  const [old, next] = [factsOf(before, after), factsOf(after, before)];
  return Object.keys({ ...old, ...next })
    .sort(new Intl.Collator("en").compare)
    .filter((fact) => old[fact] !== next[fact])
    .map((fact) => (next[fact] === undefined ? `-${fact}` : next[fact] === "" ? `+${fact}` : `${fact}=${next[fact]}`));
}

/**
 * An object as a flat list of facts, without times, digests and messages. Of unmoor's records, only those that differ
 * from `other` are spelt out, so that two functions' records on one object do not mix.
 */
function factsOf({ apiVersion: _version, kind: _kind, metadata = {}, ...body } = {}, other) {
  const { labels = {}, annotations = {}, finalizers = [], ownerReferences = [] } = metadata;
  const { conditions, rightsChecked: _digest, ...status } = body.status ?? {};
  const theirs = (map) =>
    Object.fromEntries(Object.entries(map).filter(([key]) => !/^(unmoor\.dev|kubernetes\.io)\//.test(key)));
  const differs = (key) =>
    labels[key] !== other?.metadata.labels?.[key] || annotations[key] !== other?.metadata.annotations?.[key];
  const ours = Object.keys({ ...labels, ...annotations }).filter(
    (key) => key.startsWith("unmoor.dev/") && differs(key),
  );
  return Object.fromEntries([
    ...finalizers.map((name) => [`finalizer ${name.replace("unmoor.dev/", "")}`, ""]),
    ...ownerReferences.map(({ uid, controller }) => [`${controller ? "controller" : "owner"} ${uid}`, ""]),
    ...ours.flatMap((key) => recordFacts(key.replace("unmoor.dev/", ""), labels[key], tryParseJson(annotations[key]))),
    ...conditionFacts(conditions, ""),
    ...leaves({ ...body, status, labels: theirs(labels), annotations: theirs(annotations) }, []),
  ]);
}

function recordFacts(key, label, record = {}) {
  const list = (fact, items = []) => (items.length > 0 ? [[fact, `[${items.join(", ")}]`]] : []);
  const flags = (...names) => names.filter((name) => record[name]);
  const entry = ({ stage, need, ...ref }) =>
    `${labelOf(ref)}${stage ? ` in ${stage}` : ""}${need ? ` as ${need}` : ""}`;
  switch (key.split(".")[0]) {
    case "hold":
      return [["hold", label]];
    case "conditions":
      return conditionFacts(record.conditions, "annotated ");
    case "inventory":
      return [
        ["inventory", ""],
        ...list(
          "stages",
          record.stages?.map(({ name }) => name),
        ),
        ...list("children", record.children?.map(entry)),
        ...list(
          "lists",
          record.lists?.map(({ kind }) => kind),
        ),
        ...list("guarded", record.guarded?.map(entry)),
      ];
    case "teardown":
      return [
        ["waiting", record.waiting?.stage],
        ["late", record.late],
        ...flags("orphaned").map((flag) => [flag, ""]),
        ...list("done", record.done),
        ...list("via", record.via?.map(labelOf)),
      ];
    default: {
      if (label === undefined || !record.parent) return [[`half of the mark ${key}`, ""]];
      const parts = [...flags("child", "shared", "held", "needed", "stray"), label && `in ${label}`];
      const rewrites = record.churn && `rewrite ${record.churn.count}`;
      return [[`mark ${record.function}.${record.parent.uid}`, `[${[...parts, rewrites].filter(Boolean).join(", ")}]`]];
    }
  }
}

function conditionFacts(conditions, prefix) {
  return (conditions ?? []).map(({ type, status, reason }) => [`${prefix}${type}`, `${status}/${reason}`]);
}

function leaves(value, path) {
  if (isRecord(value)) return Object.entries(value).flatMap(([key, item]) => leaves(item, [...path, key]));
  const text = (item) => (isRecord(item) ? Object.values(item).filter(Boolean).map(text).join(" ") : String(item));
  return [[path.join("."), Array.isArray(value) ? `[${value.map(text).join(", ")}]` : String(value)]];
}
