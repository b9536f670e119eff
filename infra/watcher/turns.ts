/** One function's share of the work. */
export interface Lane<Entry> {
  readonly urgent: Set<Entry>;
  readonly background: Set<Entry>;
  running: number;
  turns: number;
  /** When its last turn came, counted in turns of all lanes. */
  lastTurn: number;
}

/** While both queues have work, one turn in this many goes to the background, so that it cannot starve. */
const BACKGROUND_TURN = 10;

/** Shares the places among lanes, so that a slow or flooded one cannot keep the others waiting. */
export class Turns<Entry> {
  readonly #lanes = new Map<string, Lane<Entry>>();
  readonly #places: number;
  #turn = 0;

  constructor(places: number, lanes: readonly string[]) {
    this.#places = places;
    for (const name of lanes) this.lane(name);
  }

  lane(name: string): Lane<Entry> {
    const lane = this.#lanes.get(name) ?? {
      urgent: new Set(),
      background: new Set(),
      running: 0,
      turns: 0,
      lastTurn: 0,
    };
    this.#lanes.set(name, lane);
    return lane;
  }

  isIdle(): boolean {
    return [...this.#lanes.values()].every((lane) => lane.running === 0 && !waits(lane));
  }

  /** Whose turn it is, if there is room: the lane with the least running, then the one that has waited longest. */
  next(): Entry | undefined {
    let chosen: Lane<Entry> | undefined;
    let free = this.#places;
    let resting = 0;
    for (const lane of this.#lanes.values()) {
      free -= lane.running;
      if (lane.running === 0) resting++;
      if (waits(lane) && (!chosen || (lane.running - chosen.running || lane.lastTurn - chosen.lastTurn) < 0))
        chosen = lane;
    }
    // A place cannot be taken back, so one is kept for each lane that has none, up to half of them all.
    const kept = chosen?.running ? Math.min(resting, Math.floor(this.#places / 2)) : 0;
    if (!chosen || free <= kept) return undefined;
    chosen.lastTurn = ++this.#turn;
    const backgroundFirst = chosen.urgent.size === 0 || ++chosen.turns % BACKGROUND_TURN === 0;
    const [entry] = backgroundFirst && chosen.background.size > 0 ? chosen.background : chosen.urgent;
    return entry;
  }
}

function waits({ urgent, background }: Lane<unknown>): boolean {
  return urgent.size + background.size > 0;
}
