type Queue = "urgent" | "background";

/** One function's share of the work. */
export interface Lane<Entry> {
  readonly urgent: Set<Entry>;
  readonly background: Set<Entry>;
  running: number;
  /** Those of them that began a moment ago. A run that takes longer is waiting for something, and crowds nobody. */
  readonly brisk: Record<Queue, number>;
  /** How many more background runs must write nothing before that work counts as a mere check again. */
  backlog: number;
  turns: number;
  /** When its last turn came, counted in turns of all lanes. */
  lastTurn: number;
}

/** While both queues have work, one turn in this many goes to the background, so that it cannot starve. */
const BACKGROUND_TURN = 10;
const BACKLOG_RUNS = 10;
const BRISK_MS = 500;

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
      brisk: { urgent: 0, background: 0 },
      backlog: 0,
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
      const ready = lane.urgent.size > 0 || this.#admitsBackground(lane);
      if (ready && (!chosen || (lane.running - chosen.running || lane.lastTurn - chosen.lastTurn) < 0)) chosen = lane;
    }
    // A place cannot be taken back, so one is kept for each lane that has none, up to half of them all.
    const kept = chosen?.running ? Math.min(resting, Math.floor(this.#places / 2)) : 0;
    if (!chosen || free <= kept) return undefined;
    chosen.lastTurn = ++this.#turn;
    const backgroundFirst = chosen.urgent.size === 0 || ++chosen.turns % BACKGROUND_TURN === 0;
    const [entry] = backgroundFirst && this.#admitsBackground(chosen) ? chosen.background : chosen.urgent;
    return entry;
  }

  /**
   * Checks of settled objects would keep function and API server so busy that a new change waits at every step. So they
   * get a quarter of the places, and just one beside urgent work, unless they turn up work that was missed.
   */
  #admitsBackground({ background, brisk, backlog }: Lane<Entry>): boolean {
    const share = brisk.urgent > 0 ? 1 : Math.ceil(this.#places / 4);
    return background.size > 0 && (backlog > 0 || brisk.background < share);
  }
}

/** Counts a run until the function returned is called. `onRoom` is told if the run makes room for another before that. */
export function occupy(lane: Lane<unknown>, queue: Queue, onRoom: () => void): (wrote?: boolean) => void {
  lane.running++;
  lane.brisk[queue]++;
  let slow = false;
  const timer = setTimeout(() => {
    slow = true;
    lane.brisk[queue]--;
    onRoom();
  }, BRISK_MS);
  return (wrote) => {
    clearTimeout(timer);
    lane.running--;
    if (!slow) lane.brisk[queue]--;
    if (queue === "background") lane.backlog = wrote ? BACKLOG_RUNS : Math.max(lane.backlog - 1, 0);
  };
}

function waits({ urgent, background }: Lane<unknown>): boolean {
  return urgent.size + background.size > 0;
}
