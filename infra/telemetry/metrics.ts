import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import type { Metric } from "../../shared/definition/metrics.ts";
import { baseFunctionOf, REPLY_TYPES, type Reply, type Trigger } from "../../shared/events/protocol.ts";
import {
  type FunctionLoad,
  type Instrument,
  isOfTeardown,
  type Send,
  shortType,
  type WatcherState,
} from "../../shared/instrument.ts";
import type { Logger } from "../../shared/log.ts";
import { registerOwnMetrics } from "./own-metrics.ts";
import { StageClock } from "./stage-clock.ts";

export interface Metrics extends Instrument {
  contentType: string;
  render(): Promise<string>;
}

export interface MetricsOptions {
  functions: readonly string[];
  /** Whether the functions run in this process. */
  serves: boolean;
  /** The functions' own. */
  own?: readonly Metric[];
  log?: Logger;
}

const REQUEST_BUCKETS = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120];
const STAGE_BUCKETS = [0.1, 1, 5, 15, 60, 300, 900, 3600, 21_600];
const MAX_VALUES = 100;
const OTHER = "other";

const LOAD_GAUGES: [name: string, help: string, read: (load: FunctionLoad) => number][] = [
  ["objects", "Objects that this watcher looks after.", (load) => load.objects],
  ["events_in_flight", "Events that await their reply.", (load) => load.inFlight],
  ["queue_oldest_seconds", "How long the longest wait for a turn has lasted.", (load) => load.oldestQueuedMs / 1000],
  ["braked_objects", "Objects that are rate-limited because of a hot loop.", (load) => load.braked],
  ["teardowns", "Objects whose deletion waits for the function.", (load) => load.teardowns],
  ["teardown_oldest_seconds", "The age of the oldest such deletion.", (load) => load.oldestTeardownMs / 1000],
];

/** No label holds an object's name or namespace, and those whose values users choose are capped. */
export function createMetrics({ functions, serves, own = [], log }: MetricsOptions): Metrics {
  const registry = new Registry();
  const define = (name: string, help: string, labelNames: string[]) => ({
    ...{ name: `unmoor_${name}`, help, labelNames },
    registers: [registry],
  });
  collectDefaultMetrics({ register: registry });
  const stopListening = registerOwnMetrics(own, registry, log);
  const functionOf = ({ function: name = "" }: Trigger | Reply): string =>
    functions.includes(baseFunctionOf(name)) ? baseFunctionOf(name) : OTHER;

  /** Counts triggers by outcome, and times each until its reply. */
  function meter(plural: string, singular: string, help: string) {
    const count = new Counter(define(`${plural}_total`, `${help}, by outcome.`, ["function", "outcome"]));
    const timing = define(`${singular}_duration_seconds`, `${help}: the time until the reply.`, ["function"]);
    const time = new Histogram({ ...timing, buckets: REQUEST_BUCKETS });
    // Every series starts at 0, because Prometheus sees no increase in one that first appears at 1.
    for (const name of functions) {
      for (const outcome of [...REPLY_TYPES.map(shortType), "error"]) count.inc({ function: name, outcome }, 0);
      time.zero({ function: name });
    }
    return async (trigger: Trigger, next: Send): Promise<Reply> => {
      const end = time.startTimer();
      let reply: Reply | undefined;
      try {
        reply = await next(trigger);
        return reply;
      } finally {
        const name = functionOf(trigger.function || !reply ? trigger : reply);
        end({ function: name });
        count.inc({ function: name, outcome: reply ? shortType(reply.type) : "error" });
      }
    };
  }

  const requests = new Counter(define("api_requests_total", "Requests to the API server.", ["verb", "code"]));
  const requestTime = new Histogram({
    ...define("api_request_duration_seconds", "The API server's time to answer, or to open a watch.", ["verb"]),
    buckets: REQUEST_BUCKETS,
  });
  let refresh = (): void => {};

  const metrics: Metrics = {
    contentType: registry.contentType,
    pass: serves ? meter("passes", "pass", "Passes that functions ran here") : undefined,
    exchanged({ verb, status, startedAt }) {
      requests.inc({ verb, code: status ?? "none" });
      requestTime.observe({ verb }, (performance.now() - startedAt) / 1000);
    },
    watching(read) {
      const deliver = meter("events", "event", "Events that the watcher sent");
      const stageTime = new Histogram({
        ...define("teardown_stage_duration_seconds", "Time per teardown stage, waits included.", ["function", "stage"]),
        buckets: STAGE_BUCKETS,
      });
      const restarts = new Counter(
        define("watch_restarts_total", "Lists and watches that failed.", ["kind", "reason"]),
      );
      const [stageOf, kindOf] = [capped(), capped()];
      const clock = new StageClock();
      metrics.delivery = async (trigger, send, object) => {
        const sentAt = performance.now();
        const reply = await deliver(trigger, send);
        if (!isOfTeardown(reply)) return reply;
        for (const { stage, ms } of clock.note(object, reply, sentAt)) {
          stageTime.observe({ function: functionOf(trigger), stage: stageOf(stage) }, ms / 1000);
        }
        return reply;
      };
      metrics.watchRestarted = (kind, reason) => restarts.inc({ kind: kindOf(kind), reason });
      const show = watcherGauges((...spec) => new Gauge(define(...spec)), kindOf);
      refresh = () => show(read());
    },
    render() {
      refresh();
      return registry.metrics();
    },
    close: async () => stopListening(),
  };
  return metrics;
}

/** These gauges are set from the watcher's state at each scrape. */
function watcherGauges(
  gauge: (name: string, help: string, labels: string[]) => Gauge,
  kindOf: (kind: string) => string,
): (state: WatcherState) => void {
  const leader = gauge("leader", "1 while this watcher works, and 0 while it stands by.", ["function", "shard"]);
  const depth = gauge("queue_depth", "Objects that wait for their turn.", ["function", "priority"]);
  const failing = gauge("watch_failing", "1 for each kind whose watch is out of order.", ["kind"]);
  const perLoad = LOAD_GAUGES.map(([name, help, read]) => ({ metric: gauge(name, help, ["function"]), read }));
  return ({ leads, shard, loads, failingKinds }) => {
    failing.reset();
    for (const kind of failingKinds) failing.set({ kind: kindOf(kind) }, 1);
    for (const load of loads) {
      const labels = { function: load.function };
      leader.set({ ...labels, shard }, Number(leads));
      for (const priority of ["urgent", "background"] as const) depth.set({ ...labels, priority }, load[priority]);
      for (const { metric, read } of perLoad) metric.set(labels, read(load));
    }
  };
}

/** Passes on the first values that it sees and gives "other" for the rest, which bounds the number of series. */
function capped(): (value: string) => string {
  const known = new Set<string>();
  return (value) => {
    if (known.size < MAX_VALUES && value.length <= 253) known.add(value);
    return known.has(value) ? value : OTHER;
  };
}
