import type { Reply, Wake } from "../../../shared/events/protocol.ts";
import { kindKey } from "../../../shared/kube/objects.ts";
import { Recent } from "../../../shared/recent.ts";
import type { WakeCause } from "../queue/index.ts";
import { type Change, matchesWake, mattersToReader, type Parent } from "../route/index.ts";

interface HeldWake {
  cause: WakeCause;
  change?: Change;
}

/** What the watches have seen since one pass began. */
interface PassInFlight {
  wakes: HeldWake[];
  /** Every change to any object, because the reply may name inputs that were not known before. */
  changes: (Change | string)[];
}

const MAX_PER_PASS = 2_000;
const MAX_ECHOES = 10_000;
const ECHO_AGE_MS = 60_000;

/**
 * Keeps a parent from being woken by what is no news to it: its function's own writes, and a status that its teardown
 * ignores. The watch event that a write causes is its echo, and each reply lists its echoes. One may arrive before the
 * reply or after it, so wakes are held back during a pass, and late echoes are awaited.
 */
export class WakeFilter {
  readonly #passes = new Map<Parent, PassInFlight>();
  readonly #awaited = new Recent<string, true>(ECHO_AGE_MS, MAX_ECHOES);
  readonly #ignoringStatus = new WeakSet<Parent>();

  /** Returns false for a wake that is no news, and for one that is held back until the parent's pass ends. */
  admit(parent: Parent, cause: WakeCause, change?: Change): boolean {
    if (change && this.#awaited.take(keyOf(parent, change.echo))) return false;
    if (this.#ignores(parent, change)) return false;
    const pass = this.#passes.get(parent);
    if (!pass || pass.wakes.length >= MAX_PER_PASS) return true;
    pass.wakes.push({ cause, change });
    return false;
  }

  record(change: Change | string): void {
    for (const [{ live }, { changes }] of this.#passes) {
      const matters = typeof change === "string" || mattersToReader(change, live?.deleting);
      if (matters && changes.length < MAX_PER_PASS) changes.push(change);
    }
  }

  beginPass(parent: Parent): void {
    this.#passes.set(parent, { wakes: [], changes: [] });
    this.#ignoringStatus.delete(parent);
  }

  /** Returns the wakes during the pass that are news. `newInputs` are those that the reply has changed. */
  endPass(parent: Parent, reply?: Reply, newInputs: readonly Wake[] = []): WakeCause[] {
    const { wakes = [], changes = [] } = this.#passes.get(parent) ?? {};
    this.#passes.delete(parent);
    if (reply?.data.ignoresStatus) this.#ignoringStatus.add(parent);
    wakes.push(...missedInputs(parent, newInputs, changes));
    const echoes = new Set(reply?.data.writes?.flatMap(({ echo }) => echo ?? []));
    const arrived = new Set(wakes.map(({ change }) => change?.echo));
    for (const echo of echoes) if (!arrived.has(echo)) this.#awaited.set(keyOf(parent, echo), true);
    const isNews = ({ change }: HeldWake): boolean =>
      !change || !(echoes.has(change.echo) || this.#ignores(parent, change));
    return wakes.filter(isNews).map(({ cause }) => cause);
  }

  #ignores(parent: Parent, change: Change | undefined): boolean {
    return Boolean(change?.isStatusOnly && change.uid !== parent.uid && this.#ignoringStatus.has(parent));
  }
}

/** An input may have changed after the function read it, but before the reply told the router about it. */
function missedInputs(parent: Parent, inputs: readonly Wake[], changes: PassInFlight["changes"]): HeldWake[] {
  const missed: HeldWake[] = inputs.length > 0 && changes.length >= MAX_PER_PASS ? [{ cause: "related" }] : [];
  for (const change of changes) {
    if (typeof change === "string") {
      if (inputs.some((input) => kindKey(input) === change)) missed.push({ cause: "related" });
    } else if (change.uid !== parent.uid && inputs.some((input) => matchesWake(input, change))) {
      missed.push({ cause: "related", change });
    }
  }
  return missed;
}

/** An echo is awaited for one parent only, because its write to a shared object must still wake the other parents. */
function keyOf({ fn, uid }: Parent, echo: string): string {
  return `${fn.name} ${uid} ${echo}`;
}
