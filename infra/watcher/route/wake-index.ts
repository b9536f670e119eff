import type { Wake } from "../../../shared/events/protocol.ts";
import { kindKey } from "../../../shared/kube/objects.ts";
import { matchesSelector } from "../../../shared/kube/selector.ts";

/** A watch event, cut down to what a wake can ask about. */
export interface Change {
  /** As `kindKey` gives it. */
  kind: string;
  namespace?: string;
  name: string;
  labels?: Record<string, string>;
  echo: string;
}

export function matchesWake(wake: Wake, change: Change): boolean {
  const { namespace, names, selector } = wake;
  if (kindKey(wake) !== change.kind || (namespace && namespace !== change.namespace)) return false;
  if (!names && !selector) return true;
  return !!names?.includes(change.name) || (!!selector && matchesSelector(selector, change.labels));
}

/** Finds who asked to be woken by a change, without looking at those who did not. */
export class WakeIndex<Owner> {
  readonly #wakes = new Map<Owner, readonly Wake[]>();
  /** By kind, then by the terms of `termsOf`. */
  readonly #buckets = new Map<string, Map<string, Set<Owner>>>();

  of(owner: Owner): readonly Wake[] {
    return this.#wakes.get(owner) ?? [];
  }

  set(owner: Owner, wakes: readonly Wake[]): void {
    for (const wake of this.of(owner)) {
      const buckets = this.#buckets.get(kindKey(wake));
      for (const term of termsOf(wake)) {
        const bucket = buckets?.get(term);
        if (bucket?.delete(owner) && bucket.size === 0) buckets?.delete(term);
      }
    }
    if (wakes.length > 0) this.#wakes.set(owner, wakes);
    else this.#wakes.delete(owner);
    for (const wake of wakes) {
      const buckets = this.#buckets.get(kindKey(wake)) ?? new Map<string, Set<Owner>>();
      this.#buckets.set(kindKey(wake), buckets);
      for (const term of termsOf(wake)) buckets.set(term, (buckets.get(term) ?? new Set<Owner>()).add(owner));
    }
  }

  wokenBy(change: Change): Owner[] {
    const buckets = this.#buckets.get(change.kind);
    if (!buckets?.size) return [];
    const terms = ["*", `:${change.name}`, ...Object.entries(change.labels ?? {}).map((label) => label.join("="))];
    const candidates = new Set<Owner>();
    for (const namespace of new Set([change.namespace ?? "", ""])) {
      for (const term of terms) for (const owner of buckets.get(`${namespace} ${term}`) ?? []) candidates.add(owner);
    }
    return [...candidates].filter((owner) => this.of(owner).some((wake) => matchesWake(wake, change)));
  }

  /** Everybody with a wake on this kind. */
  naming(kind: string): Owner[] {
    return [...this.#wakes].flatMap(([owner, wakes]) => (wakes.some((wake) => kindKey(wake) === kind) ? [owner] : []));
  }
}

/** Every object that matches has one of these: a name, a label, or `*`, which all have. */
function termsOf({ namespace = "", names, selector }: Wake): string[] {
  const terms = (names ?? []).map((name) => `:${name}`);
  if (selector || !names) {
    // Selectors tend to share labels such as `app`, so the one with the longest value is the best guess at a rare one.
    const [label] = Object.entries(selector?.matchLabels ?? {}).sort(([, a], [, b]) => b.length - a.length);
    const oneOf = selector?.matchExpressions?.find(({ operator }) => operator === "In");
    terms.push(...(label ? [label.join("=")] : (oneOf?.values?.map((value) => `${oneOf.key}=${value}`) ?? ["*"])));
  }
  return terms.map((term) => `${namespace} ${term}`);
}
