import type { Wake } from "../../../shared/events/protocol.ts";
import { kindKey } from "../../../shared/kube/objects.ts";
import { matchesSelector } from "../../../shared/kube/selector.ts";
import type { Turnover } from "./sharing.ts";

/** A watch event, cut down to what a wake can ask about. */
export interface Change {
  /** The kind's `kindKey`. */
  kind: string;
  namespace?: string;
  name: string;
  uid: string;
  labels?: Record<string, string>;
  /** Identifies the event, in the form in which a reply lists those that its writes cause. */
  echo: string;
  /** Present if the change was only that a parent came or went. */
  turnover?: Turnover;
  /** The object is being deleted, and only its status has changed. */
  isStatusOnly?: boolean;
}

/** Whether a parent that has named the object as an input has to hear of this change. */
export function mattersToReader({ turnover }: Change, isDeleting = false): boolean {
  return !turnover || turnover.fieldsChanged || (turnover.holdLifted && isDeleting);
}

export function matchesWake(wake: Wake, change: Change): boolean {
  const { namespace, names, selector } = wake;
  if (kindKey(wake) !== change.kind || (namespace && namespace !== change.namespace)) return false;
  if (!names && !selector) return true;
  return !!names?.includes(change.name) || (!!selector && matchesSelector(selector, change.labels));
}

/** Finds the items that asked to be woken by a change, without visiting all the others. */
export class WakeIndex<Item> {
  readonly #wakes = new Map<Item, readonly Wake[]>();
  /** The items under each index key of their wakes. */
  readonly #buckets = new Map<string, Set<Item>>();

  of(item: Item): readonly Wake[] {
    return this.#wakes.get(item) ?? [];
  }

  set(item: Item, wakes: readonly Wake[]): void {
    for (const key of this.of(item).flatMap(indexKeysOf)) {
      const bucket = this.#buckets.get(key);
      if (bucket?.delete(item) && bucket.size === 0) this.#buckets.delete(key);
    }
    if (wakes.length > 0) this.#wakes.set(item, wakes);
    else this.#wakes.delete(item);
    for (const key of wakes.flatMap(indexKeysOf)) {
      this.#buckets.set(key, (this.#buckets.get(key) ?? new Set<Item>()).add(item));
    }
  }

  wokenBy(change: Change): Item[] {
    const { kind, namespace = "", name, labels = {} } = change;
    const keys = ["*", `:${name}`, ...Object.entries(labels).map((label) => label.join("="))].flatMap((key) => [
      `${kind} ${namespace} ${key}`,
      `${kind} * ${key}`,
    ]);
    const candidates = new Set(keys.flatMap((key) => [...(this.#buckets.get(key) ?? [])]));
    return [...candidates].filter((item) => this.of(item).some((wake) => matchesWake(wake, change)));
  }

  /** The items that have any wake on this kind. */
  naming(kind: string): Item[] {
    return [...this.#wakes].flatMap(([item, wakes]) => (wakes.some((wake) => kindKey(wake) === kind) ? [item] : []));
  }
}

/** The keys under which a wake is indexed. Every object that it matches has one of them: a name, a label, or `*` for any. */
function indexKeysOf(wake: Wake): string[] {
  const { namespace, names, selector } = wake;
  const keys = (names ?? []).map((name) => `:${name}`);
  if (selector || !names) {
    // Selectors tend to share labels such as `app`, so the one with the longest value is the best guess at a rare one.
    const [label] = Object.entries(selector?.matchLabels ?? {}).sort(([, a], [, b]) => b.length - a.length);
    const oneOf = selector?.matchExpressions?.find(({ operator }) => operator === "In");
    keys.push(...(label ? [label.join("=")] : (oneOf?.values?.map((value) => `${oneOf.key}=${value}`) ?? ["*"])));
  }
  return keys.map((key) => `${kindKey(wake)} ${namespace || "*"} ${key}`);
}
