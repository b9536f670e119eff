import { isRecord, tryParseJson } from "../../shared/json.ts";
import { isDeleting, type KubeObject } from "../../shared/kube/objects.ts";
import { isUnmoorKey } from "../../shared/stored/index.ts";
import { summarize, truncate } from "../../shared/text.ts";

/** Objects by `Kind name`, each as a value for every field, without what must differ from run to run. */
export type ClusterState = { name: string; fields: Map<string, string> }[];

/** The cluster allocates these fields, or they depend on the number of writes so far, so they are never compared. */
const INCIDENTAL =
  /(^|\.)(clusterIPs?|nodePort|healthCheckNodePort|deployment\.kubernetes\.io\/revision|deprecated\.daemonset\.template\.generation)(\[|$)|unmoor\.dev\/.*\.(churn|applied|sum|on)(\.|$)/;

/** A text without the trial's namespace, uids, times and allocated addresses. */
export function comparable(text: string, namespace: string): string {
  return text
    .replaceAll(namespace, "NAMESPACE")
    .replace(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, "UID")
    .replace(/\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+)/g, "TIME")
    .replace(/\b(10\.96|198\.18)\.\d+\.\d+\b/g, "ADDRESS");
}

export function stateOf(objects: readonly KubeObject[], namespace: string, parentUid: string): ClusterState {
  const plain = (text: string): string => comparable(text, namespace);
  return objects.map((object) => {
    const { metadata, status, apiVersion: _, kind, ...body } = object;
    const annotations = Object.entries(metadata.annotations ?? {}).map(([key, text]) => [
      key,
      (isUnmoorKey(key) && tryParseJson(text)) || text,
    ]);
    const kept = {
      ...body,
      metadata: {
        labels: metadata.labels,
        annotations: Object.fromEntries(annotations),
        finalizers: metadata.finalizers?.map(plain).sort(),
        ownerReferences: metadata.ownerReferences?.map((owner) => `${owner.kind} ${owner.name}`).sort(),
        deleting: isDeleting(object) || undefined,
      },
      // Only the parent's status is the function's work.
      status: metadata.uid === parentUid ? status : undefined,
    };
    const fields = [...leaves(kept, "")].filter(([path]) => !INCIDENTAL.test(path));
    return {
      name: plain(`${kind} ${metadata.name}`),
      fields: new Map(fields.map(([path, value]) => [plain(path), plain(value)])),
    };
  });
}

export function* leaves(value: unknown, path: string): Generator<[string, string]> {
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) {
      const key = /(^|\.)conditions$/.test(path) && isRecord(item) ? item.type : index;
      // Conditions are compared by type, since their order means nothing. Entries without a type are a log, and are skipped.
      if (key !== undefined) yield* leaves(item, `${path}[${key}]`);
    }
  } else if (isRecord(value)) {
    for (const [key, item] of Object.entries(value)) yield* leaves(item, path ? `${path}.${key}` : key);
  } else if (value !== undefined) {
    yield [path, JSON.stringify(value)];
  }
}

/**
 * The state that a run has to reach. What differs between two clean runs, such as a hash of the namespace or a
 * generated password, cannot be held against a third.
 */
export class ExpectedState {
  readonly #stableNames: Set<string>;
  readonly #expected: Map<string, Map<string, string>>;
  readonly #varying = new Set<string>();

  constructor(first: ClusterState, second: ClusterState) {
    const names = new Set(second.map(({ name }) => name));
    this.#stableNames = new Set(first.map(({ name }) => name).filter((name) => names.has(name)));
    this.#expected = this.#grouped(first);
    for (const [name, fields] of this.#grouped(second)) {
      const expected = this.#expected.get(name);
      for (const path of new Set([...fields.keys(), ...(expected?.keys() ?? [])])) {
        if (path && expected?.get(path) !== fields.get(path)) this.#varying.add(`${name}: ${path}`);
      }
    }
  }

  /** The fields that are not compared. */
  get varying(): string[] {
    return [...this.#varying];
  }

  /** Describes how a state differs from the expected one, or returns undefined if it does not. */
  difference(state: ClusterState): string | undefined {
    const actual = this.#grouped(state);
    const found = [...new Set([...this.#expected.keys(), ...actual.keys()])].flatMap((name) => {
      const [want, have] = [this.#expected.get(name), actual.get(name)];
      if (!have) return `${name} is missing`;
      if (want?.get("") !== have.get("")) {
        const all = state.filter((each) => this.#groupOf(each.name) === name).map((each) => each.name);
        return `${summarize(all)}: ${have.get("")} of these, against ${want?.get("") ?? 0}`;
      }
      // A Secret's values must not be printed.
      const show = (value = "absent"): string => (name.startsWith("Secret ") ? "a value" : truncate(value, 160));
      return [...new Set([...(want?.keys() ?? []), ...have.keys()])]
        .filter((path) => want?.get(path) !== have.get(path) && !this.#varying.has(`${name}: ${path}`))
        .map((path) => `${name} has ${path} = ${show(have.get(path))}, against ${show(want?.get(path))}`);
    });
    return found.length > 0 ? summarize(found, 3) : undefined;
  }

  #groupOf(name: string): string {
    return this.#stableNames.has(name) ? name : `${name.split(" ")[0]} (any other name)`;
  }

  /** Objects whose names vary are compared kind by kind. The empty path holds their number. */
  #grouped(state: ClusterState): Map<string, Map<string, string>> {
    const groups = new Map<string, Map<string, string>>();
    for (const name of new Set(state.map((each) => this.#groupOf(each.name)))) {
      const members = state.filter((each) => this.#groupOf(each.name) === name);
      const paths = new Set(members.flatMap(({ fields }) => [...fields.keys()]));
      const values = (path: string): string[] => members.flatMap(({ fields }) => fields.get(path) ?? []).sort();
      const fields = new Map([...paths].map((path) => [path, values(path).join(" ")]));
      groups.set(name, fields.set("", String(members.length)));
    }
    return groups;
  }
}
