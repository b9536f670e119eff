// Metrics and traces. Each is an `Instrument`, as shared/instrument.ts defines it. Start at metrics.ts for Prometheus, or
// at tracing.ts for OpenTelemetry. Those two are imported only when they are asked for, because their libraries are large.
import type { Reply, Trigger } from "../../shared/events/protocol.ts";
import type { Instrument, Send, WatchedObject } from "../../shared/instrument.ts";

export { otlpProtocol } from "./otlp.ts";

/** An instrument that reports to both. */
export function combine(outer: Instrument, inner: Instrument): Instrument {
  const pass = (one: Instrument, trigger: Trigger, run: Send): Promise<Reply> =>
    one.pass?.(trigger, run) ?? run(trigger);
  const delivery = (one: Instrument, trigger: Trigger, send: Send, object: WatchedObject): Promise<Reply> =>
    one.delivery?.(trigger, send, object) ?? send(trigger);
  const both = (tell: (one: Instrument) => void): void => [outer, inner].forEach(tell);
  return {
    pass: (trigger, run) => pass(outer, trigger, (next) => pass(inner, next, run)),
    delivery: (trigger, send, object) =>
      delivery(outer, trigger, (next) => delivery(inner, next, send, object), object),
    exchanged: (exchange) => both((one) => one.exchanged?.(exchange)),
    watchRestarted: (kind, reason) => both((one) => one.watchRestarted?.(kind, reason)),
    watching: (state) => both((one) => one.watching?.(state)),
    close: async () => void (await Promise.all([outer.close(), inner.close()])),
  };
}
