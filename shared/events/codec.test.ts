import { type CloudEvent, HTTP } from "cloudevents";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { decodeReply, decodeTrigger, EventError, encodeEvent, structuredEvent } from "./index.ts";
import { EventType, REPLY_TYPES, TRIGGER_TYPES, type Trigger } from "./protocol.ts";

const data = { apiVersion: "example.dev/v1", kind: "Queue", namespace: "shop", name: "orders" };
const trigger: Trigger = { id: "1", source: "/test", type: EventType.resourceChanged, data };
const event = { specversion: "1.0", ...trigger };
const body = JSON.stringify(data);
const STRUCTURED = { "content-type": "application/cloudevents+json" };
const BINARY = {
  "content-type": "application/json",
  "ce-specversion": "1.0",
  "ce-id": "1",
  "ce-source": "/test",
  "ce-type": trigger.type,
};

const structured = (changes: object) => decodeTrigger(STRUCTURED, JSON.stringify({ ...event, ...changes }));
const binary = (changes: Record<string, string | undefined>, content: string | Uint8Array = body) =>
  decodeTrigger({ ...BINARY, ...changes }, content);
const base64 = Buffer.from(body).toString("base64");

describe("an event is accepted", () => {
  test.each<[string, () => Trigger]>([
    ["with a charset and no space", () => binary({ "content-type": "application/json;charset=UTF-8" })],
    ["with a +json content type", () => binary({ "content-type": "application/vnd.example+json" })],
    ["with no content type", () => binary({ "content-type": undefined })],
    ["with a quoted header", () => binary({ "ce-id": '"1"' })],
    ["with a header in another case", () => binary({ "ce-id": undefined, "Ce-Id": "1" })],
    ["with fetch's Headers", () => decodeTrigger(new Headers(BINARY), body)],
    ["with a byte-order mark and leading space", () => binary({}, Buffer.from(`\ufeff\r\n ${body}`))],
    ["with other people's extensions", () => binary({ "ce-knativearrivaltime": "now" })],
    ["with a time in nanoseconds and an offset", () => structured({ time: "2026-01-02t03:04:05.123456789+01:00" })],
    ["with data_base64", () => structured({ data: undefined, data_base64: base64 })],
    [
      "with base64 data in version 0.3",
      () => structured({ specversion: "0.3", datacontentencoding: "Base64", data: base64 }),
    ],
    ["with the schema attribute of version 0.3", () => binary({ "ce-schemaurl": "/schema" })],
    ["in version 0.3, with that of 1.0", () => structured({ specversion: "0.3", dataschema: "/schema" })],
    ["with null attributes", () => structured({ time: null, function: null })],
    [
      "in structured mode, however the content type is spelt",
      () =>
        decodeTrigger({ "Content-Type": "Application/CloudEvents+JSON;charset=UTF-8" }, ` ${JSON.stringify(event)}`),
    ],
    ["as the SDK sends it", () => binary(HTTP.binary(event as CloudEvent).headers as Record<string, string>)],
  ])("%s", (_name, decode) => {
    expect(decode()).toEqual(trigger);
  });

  test("with the version hint that earlier watchers send", () => {
    const hints = { resourceVersion: "7" };
    expect(structured({ data: { ...data, hints } }).data.hints).toEqual(hints);
  });

  test.each(["m".repeat(5000), "e\u001b[2J\u009b\u202e\nf", "日本語😀"])("about an RBAC object's name: %#", (name) => {
    const { headers, body } = encodeEvent({ ...trigger, data: { ...data, name } });
    expect(decodeTrigger(headers, body).data.name).toBe(name);
    expect(headers["ce-subject"]).toMatch(/^[!-~]{1,300}$/);
  });

  test("with a percent sign that the sender did not encode", () => {
    expect(binary({ "ce-id": "100% %e2%82%ac" }).id).toBe("100% €");
  });
});

describe("an event is refused, with the cause,", () => {
  test.each<[string, () => unknown, RegExp]>([
    ["without an id", () => structured({ id: undefined }), /id: is missing/],
    ["without an id header", () => binary({ "ce-id": undefined }), /id: is missing/],
    ["with an empty id", () => binary({ "ce-id": "" }), /id: is empty/],
    ["with a numeric id", () => structured({ id: 7 }), /id: must be a string/],
    ["with an id too long to answer", () => structured({ id: "x".repeat(2000) }), /id: is longer/],
    ["with a line break in its id", () => structured({ id: "a\r\nb" }), /id: has a control character/],
    ["without a source", () => structured({ source: undefined }), /source: is missing/],
    ["without a type", () => structured({ type: undefined }), /type: is missing/],
    ["without a specversion", () => structured({ specversion: undefined }), /specversion: is missing/],
    ["with another specversion", () => binary({ "ce-specversion": "2.0" }), /specversion: must be/],
    ["with a bad time", () => structured({ time: "yesterday" }), /time: is not an RFC 3339/],
    ["with a day that does not exist", () => binary({ "ce-time": "2026-02-30T00:00:00Z" }), /time: is not/],
    ["with a bad attribute name", () => structured({ dryRun: true }), /"dryRun" must be lower-case/],
    ["with an overlong escape", () => binary({ "ce-id": "%C0%A0" }), /ce-id is not percent-encoded UTF-8/],
    ["of an unknown type", () => binary({ "ce-type": "com.example" }, "<x/>"), /unexpected event type "com.example"/],
    ["without data", () => binary({}, ""), /has no data/],
    ["with false as data", () => structured({ data: false }), /has no data/],
    ["with a number as data", () => structured({ data: 7 }), /data: .*expected object/],
    ["with both kinds of data", () => structured({ data_base64: base64 }), /both data and data_base64/],
    ["with bad base64", () => structured({ data: undefined, data_base64: "!" }), /is not base64/],
    ["with data that is not JSON", () => binary({}, "{"), /data is not JSON/],
    ["with data that is not UTF-8", () => binary({}, Uint8Array.of(0x22, 0xff, 0x22)), /data is not JSON.*utf-8/],
    ["with data of another media type", () => binary({ "content-type": "text/xml" }), /not "text\/xml"/],
    ["with a path for a name", () => structured({ data: { ...data, name: "../x" } }), /data.name: not a Kub/],
    ["in a batch", () => decodeTrigger({ "content-type": "application/cloudevents-batch+json" }, "[]"), /batches/],
    ["in an array", () => decodeTrigger(STRUCTURED, JSON.stringify([event])), /batches/],
    ["in another format", () => decodeTrigger({ "content-type": "application/cloudevents+avro" }, ""), /avro/],
    ["as plain JSON", () => decodeTrigger({ "content-type": "application/json" }, body), /not a CloudEvent/],
    ["as a reply when it is a trigger", () => decodeReply(BINARY, body), /unexpected event type/],
  ])("%s", (_name, decode, cause) => {
    expect(decode).toThrow(EventError);
    expect(decode).toThrow(cause);
  });
});

describe("whatever the text", () => {
  const text = fc
    .oneof(fc.string({ unit: "binary", minLength: 1 }), fc.stringMatching(/^["%\\ 2A5a]{1,8}$/))
    .filter((value) => !/\p{Cc}/u.test(value));
  const name = text.filter((value) => !/[/%]|^\.\.?$/.test(value));
  const envelope = <Type extends string>(types: readonly Type[]) =>
    fc.record(
      {
        id: text,
        source: text,
        type: fc.constantFrom(...types),
        function: text,
        inreplyto: text,
        data: fc.record({ namespace: name, name }).map((ref) => ({ ...data, ...ref })),
      },
      { requiredKeys: ["id", "source", "type", "data"] },
    );

  test("a trigger survives both modes", () => {
    const property = fc.property(envelope(TRIGGER_TYPES), (sent) => {
      const message = encodeEvent(sent);
      expect(decodeTrigger(new Headers(message.headers), message.body)).toEqual(sent);
      expect(decodeTrigger(STRUCTURED, JSON.stringify(structuredEvent(sent)))).toEqual(sent);
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test("a reply survives in headers of plain ASCII, and the SDK finds it valid", () => {
    const property = fc.property(envelope(REPLY_TYPES), (sent) => {
      const message = encodeEvent({ ...sent, source: "/test" });
      expect(Object.values(message.headers).join("")).toMatch(/^[!#-~]+$/);
      expect(message.headers["ce-subject"]).not.toContain("%");
      expect(decodeReply(message.headers, message.body)).toEqual({ ...sent, source: "/test" });
      expect((HTTP.toEvent(message) as CloudEvent).validate()).toBe(true);
    });
    fc.assert(property, { seed: 2, numRuns: 300 });
  });

  test("a damaged event is either decoded or refused with an EventError", () => {
    const key = fc.constantFrom(...Object.keys(event), "time", "data_base64", "datacontenttype", "__proto__");
    const header = fc.constantFrom(...Object.keys(BINARY), "ce-time", "ce-data", "ce-data_base64", "ce-__proto__");
    const attempt = fc.oneof(
      fc.dictionary(key, fc.jsonValue()).map((changes) => () => structured(changes)),
      fc.dictionary(header, fc.string()).map((changes) => () => binary(changes)),
      fc.uint8Array().map((bytes) => () => binary({}, bytes)),
    );
    const property = fc.property(attempt, (decode) => {
      let outcome: unknown;
      try {
        outcome = decode().type;
      } catch (error) {
        outcome = error instanceof EventError ? "refused" : error;
      }
      expect([trigger.type, "refused"]).toContain(outcome);
    });
    fc.assert(property, { seed: 3, numRuns: 1000 });
  });
});

test("an event's headers hold its attributes and the sink's extensions, percent-encoded", () => {
  expect(encodeEvent({ ...trigger, function: "mail", hops: 0 }, { team: "a €" })).toEqual({
    headers: {
      ...BINARY,
      ...{ "ce-subject": "shop/orders", "ce-time": expect.stringMatching(/^\d{4}-.*Z$/) },
      ...{ "ce-function": "mail", "ce-hops": "0", "ce-team": "a%20%E2%82%AC" },
    },
    body,
  });
});
