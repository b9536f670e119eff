import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { afterEach, expect, test, vi } from "vitest";
import { decodeTrigger, encodeEvent } from "../../shared/events/index.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { createLogger, silentLogger } from "../../shared/log.ts";
import { listen } from "../../test/support/loopback.ts";
import { until } from "../../test/support/wait.ts";
import { createMetrics } from "./metrics.ts";
import { otlpProtocol } from "./otlp.ts";
import { StageClock } from "./stage-clock.ts";
import { startTracing } from "./tracing.ts";

afterEach(() => void vi.useRealTimers().unstubAllEnvs());

const data = { apiVersion: "v1", kind: "Queue", namespace: "shop", name: "orders" };
const trigger = { id: "1", source: "/test", type: EventType.resourceChanged, data };
const ENDPOINT = { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:4318" };

test.for([
  [{}, undefined, /^$/],
  [{ OTEL_SERVICE_NAME: "mine", OTEL_EXPORTER_OTLP_ENDPOINT: "" }, undefined, /^$/],
  [ENDPOINT, "http/protobuf", /^$/],
  [{ OTEL_TRACES_EXPORTER: "otlp", OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: "http/json" }, "http/json", /^$/],
  [{ ...ENDPOINT, OTEL_SDK_DISABLED: "True" }, undefined, /^$/],
  [{ ...ENDPOINT, OTEL_TRACES_EXPORTER: "none" }, undefined, /^$/],
  [{ ...ENDPOINT, OTEL_TRACES_EXPORTER: "zipkin" }, undefined, /only otlp/],
  [{ ...ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }, undefined, /protocol is grpc/],
  [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: "collector:4318" }, undefined, /must be a URL/],
])("the variables %j select %s", ([env, protocol, warning]) => {
  const lines = [];
  expect(otlpProtocol(env, createLogger({ stream: { write: (line) => lines.push(line) } }))).toBe(protocol);
  expect(lines.join()).toMatch(warning);
});

test("an event carries its traceparent, and is still taken with a bad one", () => {
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  const { headers, body } = encodeEvent({ ...trigger, traceparent });
  expect(decodeTrigger(headers, body)).toEqual({ ...trigger, traceparent });
  expect(decodeTrigger({ ...headers, "ce-traceparent": "nonsense" }, body)).toEqual(trigger);
});

test("a stage's time includes its waits and failures, also if it ends without a reply of its own", () => {
  vi.useFakeTimers();
  const [clock, teardown] = [new StageClock(), {}];
  const ended = [
    [EventType.teardownWaiting, "workers"],
    [EventType.reconcileFailed],
    [EventType.stageCompleted, "workers"],
    [EventType.teardownWaiting, "volumes"],
    [EventType.teardownCompleted],
    [EventType.teardownCompleted],
  ].flatMap(([type, stage]) => {
    vi.advanceTimersByTime(1000);
    return clock.note(teardown, { type, data: { stage } }, performance.now());
  });
  expect(ended).toEqual([
    { stage: "workers", ms: 2000 },
    { stage: "volumes", ms: 2000 },
  ]);
});

test("whatever names the events bring, the label values stay few", async () => {
  const metrics = createMetrics({ functions: ["queue"], serves: true });
  metrics.watching(() => ({ leads: true, shard: "0/1", loads: [], failingKinds: [] }));
  for (let index = 0; index < 300; index++) {
    const send = async () => ({ type: EventType.stageCompleted, data: { stage: `s${index}` } });
    await metrics.delivery({ ...trigger, function: `queue.p${index}` }, send, {});
    await metrics.pass({ ...trigger, function: `f${index}` }, () => Promise.reject(new Error("no"))).catch(() => {});
    metrics.watchRestarted(`Kind${index}`, "refused");
  }
  const text = await metrics.render();
  const values = (label) =>
    new Set(text.match(new RegExp(`^unmoor_.*[{,]${label}="[^"]*`, "gm"))?.map((line) => line.split('"').at(-1)));
  expect([...values("function")].sort()).toEqual(["other", "queue"]);
  expect([values("stage").size, values("kind").size]).toEqual([101, 101]);
  expect(text).toContain('unmoor_passes_total{function="other",outcome="error"} 300');
});

test("a teardown's trace links to the event that its deletion overtook, and takes in the later ones", async () => {
  const spans = [];
  const collector = createServer(async (request, response) => {
    spans.push(...(await json(request)).resourceSpans[0].scopeSpans[0].spans);
    response.end();
  });
  vi.stubEnv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", `http://127.0.0.1:${(await listen(collector)).port}`);
  const tracing = startTracing("http/json", "test", silentLogger);
  const [subject, uid] = [{}, "ab".repeat(16)];
  for (const type of [EventType.stageCompleted, EventType.teardownCompleted]) {
    await tracing.delivery({ ...trigger, data: { ...data, uid } }, async () => ({ type, data }), subject);
  }
  await tracing.close();
  await until("the spans", () => spans.length === 3);
  const [overtaken, later, root] = spans;
  expect(root).toMatchObject({ name: "teardown Queue", traceId: uid, links: [{ spanId: overtaken.spanId }] });
  expect(later).toMatchObject({ traceId: uid, parentSpanId: root.spanId });
});
