import { AsyncLocalStorage } from "node:async_hooks";
import {
  type Attributes,
  type Context,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { parseTraceParent, setGlobalErrorHandler } from "@opentelemetry/core";
import { OTLPTraceExporter as JsonExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor, RandomIdGenerator } from "@opentelemetry/sdk-trace-base";
import { EventType, type Reply, type Trigger } from "../../shared/events/protocol.ts";
import { type Instrument, isOfTeardown, type Send, shortType, type WatchedObject } from "../../shared/instrument.ts";
import { digest } from "../../shared/json.ts";
import type { Logger } from "../../shared/log.ts";
import type { OtlpProtocol } from "./otlp.ts";

const FLUSH_MS = 2_000;
const WARNING_INTERVAL_MS = 60_000;

/** The exporter, the batches and the sampler read their own OTEL_* variables. Nothing is registered as the global tracer. */
export function startTracing(protocol: OtlpProtocol, service: string, log: Logger): Instrument {
  const random = new RandomIdGenerator();
  /** The SDK takes ids only from its generator, so `rootOf` sets this while it starts a span. */
  let fixedIds: { traceId: string; spanId: string } | undefined;
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ "service.name": service }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(protocol === "http/json" ? new JsonExporter() : new ProtobufExporter())],
    idGenerator: {
      generateTraceId: () => fixedIds?.traceId ?? random.generateTraceId(),
      generateSpanId: () => fixedIds?.spanId ?? random.generateSpanId(),
    },
  });
  const tracer = provider.getTracer("unmoor");
  const currentPass = new AsyncLocalStorage<Context>();
  const roots = new WeakMap<WatchedObject, Span>();
  let quietUntil = 0;
  const logExportError = (error: unknown): void => {
    const repeated = performance.now() < quietUntil;
    if (!repeated) quietUntil = performance.now() + WARNING_INTERVAL_MS;
    log[repeated ? "debug" : "warn"]("spans could not be exported", { error });
  };
  setGlobalErrorHandler(logExportError);

  /** The root span of a teardown. Its ids follow from the object, so the next watcher continues the same trace. */
  function rootOf(object: WatchedObject, trigger: Trigger): Span {
    const known = roots.get(object);
    if (known) return known;
    const { uid = "", kind } = trigger.data;
    const hex = uid.replaceAll("-", "");
    fixedIds = { traceId: /^[0-9a-f]{32}$/.test(hex) ? hex : digest(uid, 32), spanId: digest([uid, trigger.function]) };
    const options = { startTime: new Date(object.deletingSince ?? Date.now()), attributes: attributesOf(trigger) };
    const root = tracer.startSpan(`teardown ${kind}`, options, ROOT_CONTEXT);
    fixedIds = undefined;
    roots.set(object, root);
    return root;
  }

  function start(verb: string, kind: SpanKind, trigger: Trigger, parent: Context): Span {
    const attributes = {
      ...attributesOf(trigger),
      "cloudevents.event_id": trigger.id,
      "cloudevents.event_type": trigger.type,
    };
    return tracer.startSpan(`${verb} ${shortType(trigger.type)}`, { kind, attributes }, parent);
  }

  return {
    async delivery(trigger, send, object) {
      let root = object.deletingSince ? rootOf(object, trigger) : roots.get(object);
      const span = start(
        "send",
        SpanKind.CLIENT,
        trigger,
        root ? trace.setSpan(ROOT_CONTEXT, root) : parentOf(trigger),
      );
      const reply = await record(span, { ...trigger, traceparent: traceparentOf(span) }, send);
      // The deletion began after this event was sent. Its spans are in another trace, so the teardown links to them.
      if (!root && isOfTeardown(reply)) root = rootOf(object, trigger).addLink({ context: span.spanContext() });
      if (reply.type === EventType.teardownCompleted && root?.isRecording()) root.end();
      return reply;
    },
    async pass(trigger, run) {
      const span = start("handle", SpanKind.SERVER, trigger, parentOf(trigger));
      const reply = await currentPass.run(trace.setSpan(ROOT_CONTEXT, span), record, span, trigger, run);
      return { ...reply, traceparent: traceparentOf(span) };
    },
    exchanged({ verb, path, status, startedAt }) {
      const parent = currentPass.getStore();
      // Timers that a pass's reply sets off may inherit its context.
      if (!parent || !trace.getSpan(parent)?.isRecording()) return;
      const attributes = { "http.request.method": verb, "url.path": path, "http.response.status_code": status };
      const startTime = new Date(Date.now() - (performance.now() - startedAt));
      const span = tracer.startSpan(verb, { kind: SpanKind.CLIENT, attributes, startTime }, parent);
      if (!status || status >= 500) span.setStatus({ code: SpanStatusCode.ERROR });
      span.end();
    },
    close() {
      return new Promise((resolve) => {
        setTimeout(resolve, FLUSH_MS).unref();
        void provider.shutdown().catch(logExportError).then(resolve);
      });
    },
  };
}

/** Records the outcome on a span and ends it. Messages are left out, since a function's own may quote anything. */
async function record(span: Span, trigger: Trigger, next: Send): Promise<Reply> {
  try {
    const reply = await next(trigger);
    const { stage, reason, writes } = reply.data;
    span.setAttributes({
      "unmoor.function": reply.function,
      "unmoor.outcome": shortType(reply.type),
      "unmoor.stage": stage,
      "unmoor.reason": reason,
      "unmoor.writes": writes?.length,
    });
    if (reply.type === EventType.reconcileFailed) span.setStatus({ code: SpanStatusCode.ERROR, message: reason });
    return reply;
  } catch (error) {
    span.setStatus({ code: SpanStatusCode.ERROR });
    span.setAttribute("error.type", error instanceof Error ? error.name : "_OTHER");
    throw error;
  } finally {
    span.end();
  }
}

function attributesOf({ function: name, data }: Trigger): Attributes {
  return {
    "unmoor.function": name,
    "unmoor.object.kind": data.kind,
    "unmoor.object.namespace": data.namespace,
    "unmoor.object.name": data.name,
    "unmoor.object.uid": data.uid,
  };
}

function parentOf({ traceparent }: Trigger): Context {
  const parent = traceparent && parseTraceParent(traceparent);
  return parent ? trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: true }) : ROOT_CONTEXT;
}

function traceparentOf(span: Span): string {
  const { traceId, spanId, traceFlags } = span.spanContext();
  return `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}`;
}
