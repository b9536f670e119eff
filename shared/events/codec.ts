import { z } from "zod";
import { isRecord } from "../json.ts";
import { describeIssues, messageOf, truncate } from "../text.ts";
import {
  carriesWholeObject,
  NOTICE_TYPES,
  type NoticeData,
  noticeOfObjectSchema,
  noticeOfRefSchema,
} from "./api-server-source.ts";
import {
  type Envelope,
  REPLY_TYPES,
  type Reply,
  replyDataSchema,
  TRIGGER_TYPES,
  type Trigger,
  triggerDataSchema,
} from "./protocol.ts";

export type EventHeaders = Headers | Record<string, string | string[] | undefined>;
export type EventBody = string | Uint8Array;

/** An event of an ApiServerSource. */
export type Notice = Envelope<string, NoticeData>;

/** Any CloudEvent whose envelope is sound. Data that came as bytes stays in bytes. */
export interface ReceivedEvent {
  attributes: z.infer<typeof attributesSchema>;
  data: unknown;
}

/** The message is not the CloudEvent that was expected. */
export class EventError extends Error {
  override readonly name = "EventError";
  /** Set when the envelope is sound and only its type is the wrong one. */
  readonly unexpectedType: string | undefined;

  constructor(message: string, unexpectedType?: string) {
    super(truncate(message, 1000));
    this.unexpectedType = unexpectedType;
  }
}

/**
 * The event in binary mode, exactly as the SDK's `HTTP.binary` writes it but percent-encoded. The SDK, with its
 * validator and its JSON parser, would add 100 kB and some 4 ms to every start.
 */
export function encodeEvent(
  envelope: Trigger | Reply,
  extensions: Record<string, string> = {},
): { headers: Record<string, string>; body: string } {
  const headers: Record<string, string> = { "content-type": "application/json" };
  for (const attributes of [extensions, attributesOf(envelope)]) {
    for (const [name, value] of Object.entries(attributes)) {
      if (value !== undefined) headers[`ce-${name}`] = percentEncode(String(value));
    }
  }
  return { headers, body: JSON.stringify(envelope.data) };
}

/** All but the data and its type. */
export function attributesOf(envelope: Trigger | Reply) {
  const { id, source, type, function: name, inreplyto, hops, traceparent, data } = envelope;
  // Few brokers decode headers, so the subject keeps to characters that need no encoding. Identity is in the data.
  const subject = `${data.namespace ? `${data.namespace}/` : ""}${data.name}`.replace(/[^\w./:-]/g, "_");
  const time = new Date().toISOString();
  return { id, time, type, source, specversion: "1.0", subject, function: name, inreplyto, hops, traceparent };
}

export function decodeTrigger(headers: EventHeaders, body: EventBody): Trigger {
  return asTrigger(readEvent(headers, body));
}

export function decodeReply(headers: EventHeaders, body: EventBody): Reply {
  return narrow(readEvent(headers, body), REPLY_TYPES, replyDataSchema);
}

/** A trigger from a structured event that is already parsed. */
export function parseTrigger(event: unknown): Trigger {
  return asTrigger(checkEnvelope(event));
}

export function readEvent(headers: EventHeaders, body: EventBody): ReceivedEvent {
  return checkEnvelope(readMessage(headers, body));
}

export function asTrigger(event: ReceivedEvent): Trigger {
  return narrow(event, TRIGGER_TYPES, triggerDataSchema);
}

export function asNotice(event: ReceivedEvent): Notice {
  const schema = carriesWholeObject(event.attributes.type) ? noticeOfObjectSchema : noticeOfRefSchema;
  return narrow<string, NoticeData>(event, NOTICE_TYPES, schema);
}

/** An attribute that CloudEvents or unmoor gives a meaning to. */
export function isOwnAttribute(name: string): boolean {
  return Object.hasOwn(attributesSchema.shape, name) || ["data", "dataschema", "subject"].includes(name);
}

const missingOr =
  (fault: string) =>
  ({ input }: { input?: unknown }): string =>
    input === undefined ? "is missing" : fault;

// Bounded because a reply repeats the id in a header.
const text = z
  .string({ error: missingOr("must be a string") })
  .min(1, "is empty")
  .max(1024, "is longer than 1024 characters")
  .regex(/^[^\p{Cc}\p{Cs}]*$/u, "has a control character");

// The SDK's own decoder invents a missing id, time or specversion, so the envelope is checked here instead.
const attributesSchema = z.looseObject({
  specversion: z.literal(["1.0", "0.3"], { error: missingOr('must be the string "1.0" or "0.3"') }),
  id: text,
  source: text,
  type: text,
  time: z
    .string()
    .toUpperCase()
    .pipe(z.iso.datetime({ offset: true, error: "is not an RFC 3339 timestamp" }))
    .optional(),
  datacontenttype: text.optional(),
  data_base64: z.base64("is not base64").optional(),
  function: text.optional(),
  inreplyto: text.optional(),
  hops: z.union([z.number(), z.string()]).transform(Number).pipe(z.int32().nonnegative()).optional(),
  // Trace Context has a bad one ignored, and the work done all the same.
  traceparent: z
    .string()
    .regex(/^[!-~]{55,255}$/)
    .optional()
    .catch(undefined),
});

function checkEnvelope(event: unknown): ReceivedEvent {
  if (Array.isArray(event)) throw new EventError(NO_BATCHES);
  if (!isRecord(event)) throw new EventError("a CloudEvent must be a JSON object");
  // In the JSON format, null means that an attribute is not set.
  const isSet = ([, value]: [string, unknown]): boolean => value !== null;
  const set = Object.values(event).includes(null) ? Object.fromEntries(Object.entries(event).filter(isSet)) : event;
  const { data, ...given } = set;
  const parsed = attributesSchema.safeParse(given);
  if (!parsed.success) throw new EventError(`invalid CloudEvent: ${describeIssues(parsed.error)}`);
  const misnamed = Object.keys(given).find((key) => !/^([a-z0-9]+|data_base64)$/.test(key));
  if (misnamed !== undefined) {
    throw new EventError(`the attribute name ${JSON.stringify(misnamed)} must be lower-case letters and digits`);
  }
  const { data_base64: base64, ...attributes } = parsed.data;
  if (data !== undefined && base64 !== undefined) throw new EventError("the event has both data and data_base64");
  // Version 0.3 has no data_base64, and says this instead.
  const flagged = attributes.specversion === "0.3" && /^base64$/i.test(String(attributes.datacontentencoding));
  const encoded = flagged && typeof data === "string" ? data : base64;
  return { attributes, data: encoded === undefined ? data : Buffer.from(encoded, "base64") };
}

function narrow<Type extends string, Data>(
  event: ReceivedEvent,
  types: readonly Type[],
  dataSchema: z.ZodType<Data>,
): Envelope<Type, Data> {
  const { id, source, type: given, function: name, inreplyto, hops, traceparent } = event.attributes;
  const type = types.find((known) => known === given);
  if (!type)
    throw new EventError(`unexpected event type ${JSON.stringify(given)}; expected ${types.join(", ")}`, given);
  const data = dataSchema.safeParse(readData(event));
  if (!data.success) throw new EventError(`invalid event: ${describeIssues(data.error, ["data"])}`);
  const extensions = { ...(name && { function: name }), ...(inreplyto && { inreplyto }), ...(hops && { hops }) };
  return { id, source, type, ...extensions, ...(traceparent && { traceparent }), data: data.data };
}

function readData({ attributes: { datacontenttype = "application/json" }, data }: ReceivedEvent): unknown {
  if (data === undefined) throw new EventError("the event has no data; it needs apiVersion, kind, namespace and name");
  if (!/^[^/]+\/(.+\+)?json$/.test(mediaType(datacontenttype))) {
    throw new EventError(`the event's data must be application/json, not ${JSON.stringify(datacontenttype)}`);
  }
  return data instanceof Uint8Array ? parseJson(data, "the event's data") : data;
}

const NO_BATCHES = "batches are not accepted; send one event per request";

/** Either mode as a structured event. Binary data stays in bytes until the type is known to be ours. */
function readMessage(given: EventHeaders, body: EventBody): unknown {
  const headers: [name: string, value: string][] = [];
  let contentType: string | undefined;
  // Not `instanceof Headers`: to name that class is to load Node's whole fetch implementation.
  for (const [spelling, value] of Symbol.iterator in given ? given : Object.entries(given)) {
    if (value === undefined) continue;
    const name = spelling.toLowerCase();
    const text = typeof value === "string" ? value : value.join(", ");
    if (name.startsWith("ce-")) headers.push([name, text]);
    else if (name === "content-type") contentType ??= text || undefined;
  }
  const media = mediaType(contentType ?? "");
  const bytes = typeof body === "string" ? Buffer.from(body) : body;
  if (media.startsWith("application/cloudevents-batch")) throw new EventError(NO_BATCHES);
  if (media === "application/cloudevents+json") return parseJson(bytes, "the body");
  if (media.startsWith("application/cloudevents")) {
    throw new EventError(`the event format ${media} is not supported; use application/cloudevents+json`);
  }
  if (headers.length === 0) {
    throw new EventError("not a CloudEvent: it has neither ce- headers nor Content-Type: application/cloudevents+json");
  }
  const event = Object.fromEntries(headers.map(([name, value]) => [name.slice(3), decodeHeader(name, value)]));
  return Object.assign(event, { datacontenttype: contentType, data: bytes.length ? bytes : undefined });
}

function mediaType(contentType: string): string {
  return contentType.replace(/;.*/s, "").trim().toLowerCase();
}

// It also drops a byte-order mark.
const utf8 = new TextDecoder("utf-8", { fatal: true });

function parseJson(bytes: Uint8Array, what: string): unknown {
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (error) {
    // The parser quotes the text around the fault, and that may be a Secret's.
    const why = messageOf(error).includes('"') ? "unexpected token" : messageOf(error);
    throw new EventError(`${what} is not JSON: ${why}`);
  }
}

function percentEncode(value: string): string {
  return value.replace(/[^!#$&-~]+/g, (run) => Buffer.from(run).toString("hex").toUpperCase().replace(/../g, "%$&"));
}

/** A percent sign that starts no escape stays as it is, because most senders do not encode. */
function decodeHeader(name: string, value: string): string {
  if (!/["%]/.test(value)) return value;
  const unquoted = /^".*"$/s.test(value) ? value.slice(1, -1).replace(/\\(.)/gs, "$1") : value;
  try {
    return unquoted.replace(/(%[0-9a-f]{2})+/gi, (run) => decodeURIComponent(run));
  } catch {
    throw new EventError(`the header ${name} is not percent-encoded UTF-8`);
  }
}
