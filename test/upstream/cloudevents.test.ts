import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { decodeTrigger, readEvent } from "../../shared/events/index.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { upstreamPath } from "./load.ts";

const read = (file: string) => readFileSync(upstreamPath("cloudevents", file), "utf8");
const textOf = (data: unknown) => (ArrayBuffer.isView(data) ? Buffer.from(data).toString() : JSON.stringify(data));
/** The SDK writes every time with milliseconds. */
const asDecoded = (attributes) => ({
  ...attributes,
  ...(attributes.time && { time: new Date(attributes.time).toISOString() }),
});
const tableIn = (text: string) =>
  [...text.matchAll(/^\s*\|(.*)\|\s*$/gm)].slice(1).map(([, row]) => row.split("|").map((cell) => cell.trim()));

/** Each outline of the feature file, once for each of its examples. */
const scenarios = read("features/http-protocol-binding.feature")
  .split("Scenario Outline:")
  .slice(1)
  .flatMap((outline) => {
    const [steps, examples] = outline.split("Examples:");
    return tableIn(examples).map(([contentType]) => {
      const [title, request, attributes, data] = steps.replaceAll("<contentType>", contentType).split('"""');
      const [head, body] = request.trim().split(/\n\s*\n/);
      const headers = [...head.matchAll(/^\s*([\w-]+): (.*)$/gm)].map(([, name, value]) => [name, value]);
      const expected = { attributes: Object.fromEntries(tableIn(attributes)), data: JSON.parse(data) };
      return { title: title.split("\n")[0].trim(), headers: new Headers(headers), body, expected };
    });
  });

const samples = ["v1.yaml", "v1.0/v1_minimum.yaml", "v03.yaml", "v0.3/v03_minimum.yaml"].flatMap((file) =>
  parseAllDocuments(read(`yaml/${file}`), { schema: "failsafe" }).flatMap((document, index) => {
    const { Mode, ContextAttributes, TransportExtensions, Data } = document.toJS();
    const { Extensions = {}, ...core } = ContextAttributes;
    const attributes = Object.fromEntries(
      Object.entries({ ...core, ...Extensions }).map(([key, value]) => [key, value.trim()]),
    );
    const modes = Mode ? [Mode] : ["binary", "structured", "base64"];
    return modes.map((mode) => ({
      title: `${file} #${index + 1}`,
      mode,
      attributes,
      data: Data,
      transport: TransportExtensions,
    }));
  }),
);

const holdsJson = ({ datacontenttype = "application/json" }) => datacontenttype.startsWith("application/json");

function messageFor({ mode, attributes, data, transport }): [Record<string, string>, string] {
  if (mode === "binary") {
    const nameOf = (key: string) => (key === "datacontenttype" ? "content-type" : `ce-${key}`);
    const headers = Object.entries(attributes).map(([key, value]) => [nameOf(key), value]);
    return [{ ...transport, ...Object.fromEntries(headers) }, data];
  }
  const encoded = Buffer.from(data).toString("base64");
  const asBase64 =
    attributes.specversion === "0.3" ? { datacontentencoding: "base64", data: encoded } : { data_base64: encoded };
  const payload = mode === "base64" ? asBase64 : { data: holdsJson(attributes) ? JSON.parse(data) : data };
  return [
    { ...transport, "content-type": "application/cloudevents+json" },
    JSON.stringify({ ...attributes, ...payload }),
  ];
}

test("every case was found", () => {
  expect([scenarios.length, new Set(samples.map(({ title }) => title)).size]).toEqual([4, 15]);
});

test.each(scenarios)("$title gives the expected attributes and data", ({ headers, body, expected }) => {
  const { data, data_base64: _, ...attributes } = readEvent(headers, body);
  expect({ attributes, data: JSON.parse(textOf(data)) }).toEqual({
    ...expected,
    attributes: asDecoded(expected.attributes),
  });
});

test.each(samples)("$title is read as $mode", (sample) => {
  const { data, ...attributes } = readEvent(...messageFor(sample));
  expect(attributes).toMatchObject(asDecoded(sample.attributes));
  if (sample.mode !== "structured") expect(textOf(data)).toBe(sample.data);
  else expect(data).toEqual(holdsJson(sample.attributes) ? JSON.parse(sample.data) : sample.data);
});

test.each(samples.filter(({ attributes }) => holdsJson(attributes)))(
  "the envelope of $title carries a trigger as $mode",
  (sample) => {
    const data = { apiVersion: "example.dev/v1", kind: "Queue", namespace: "shop", name: "orders" };
    const attributes = { ...sample.attributes, type: EventType.resourceChanged };
    const trigger = decodeTrigger(...messageFor({ ...sample, attributes, data: JSON.stringify(data) }));
    expect(trigger).toEqual({ id: attributes.id, source: attributes.source, type: attributes.type, data });
  },
);
