export type Priority = "urgent" | "background";

/** One function's items that are due, and its runs. The word is that of Kubernetes' API Priority and Fairness. */
export class Flow<Entry> {
  readonly urgent = new Set<Entry>();
  readonly background = new Set<Entry>();
  running = 0;
  /** The runs that began less than `BUSY_MS` ago. A longer one is waiting for something, and slows nobody down. */
  readonly busy: Record<Priority, number> = { urgent: 0, background: 0 };
  /** While this is above 0, background runs are finding work that was missed, and are not limited. */
  catchUpRuns = 0;
  /** Counts the choices between its two queues. */
  choices = 0;
  /** When it was last chosen, counted in the choices among all flows. */
  lastChosen = 0;

  /** Counts a run until the returned function is called. `onRoom` is called if the run stops being busy before that. */
  startRun(priority: Priority, onRoom: () => void): (wrote?: boolean) => void {
    this.running++;
    this.busy[priority]++;
    let isBusy = true;
    const timer = setTimeout(() => {
      isBusy = false;
      this.busy[priority]--;
      onRoom();
    }, BUSY_MS);
    return (wrote) => {
      clearTimeout(timer);
      this.running--;
      if (isBusy) this.busy[priority]--;
      if (priority === "background") this.catchUpRuns = wrote ? CATCH_UP_RUNS : Math.max(this.catchUpRuns - 1, 0);
    };
  }
}

/** While both of a flow's queues have work, one run in this many is background work, so that it cannot starve. */
const BACKGROUND_EVERY = 10;
/** After a background run that wrote, this many must write nothing before they are limited again. */
const CATCH_UP_RUNS = 10;
const BUSY_MS = 500;

/** Shares the workers among flows, so that a slow or flooded one cannot keep the others waiting. */
export class FairQueue<Entry> {
  readonly #flows = new Map<string, Flow<Entry>>();
  readonly #workers: number;
  #choices = 0;

  constructor(workers: number, flows: readonly string[]) {
    this.#workers = workers;
    for (const name of flows) this.flow(name);
  }

  flow(name: string): Flow<Entry> {
    const flow = this.#flows.get(name) ?? new Flow();
    this.#flows.set(name, flow);
    return flow;
  }

  isIdle(): boolean {
    return [...this.#flows.values()].every((flow) => flow.running + flow.urgent.size + flow.background.size === 0);
  }

  /** The entry to run now, if a worker is free. It is from the flow with the fewest runs, or else the longest wait. */
  next(): Entry | undefined {
    let chosen: Flow<Entry> | undefined;
    let freeWorkers = this.#workers;
    let idleFlows = 0;
    for (const flow of this.#flows.values()) {
      freeWorkers -= flow.running;
      if (flow.running === 0) idleFlows++;
      if (flow.urgent.size === 0 && !this.#admitsBackground(flow)) continue;
      if (!chosen || (flow.running - chosen.running || flow.lastChosen - chosen.lastChosen) < 0) chosen = flow;
    }
    // A run cannot be interrupted, so one worker is reserved for each flow that has none, up to half of all workers.
    const reserved = chosen?.running ? Math.min(idleFlows, Math.floor(this.#workers / 2)) : 0;
    if (!chosen || freeWorkers <= reserved) return undefined;
    chosen.lastChosen = ++this.#choices;
    const backgroundFirst = chosen.urgent.size === 0 || ++chosen.choices % BACKGROUND_EVERY === 0;
    const [entry] = backgroundFirst && this.#admitsBackground(chosen) ? chosen.background : chosen.urgent;
    return entry;
  }

  /**
   * Checking settled objects could keep the function and the API server so busy that a new change waits at every step. So
   * background runs get a quarter of the workers, and only one while there is urgent work, unless they are catching up.
   */
  #admitsBackground({ background, busy, catchUpRuns }: Flow<Entry>): boolean {
    const share = busy.urgent > 0 ? 1 : Math.ceil(this.#workers / 4);
    return background.size > 0 && (catchUpRuns > 0 || busy.background < share);
  }
}
