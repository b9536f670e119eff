import fc from "fast-check";
import { expect, test } from "vitest";
import { type HttpResponse, ResponseParser } from "./response-parser.ts";

const OK = "HTTP/1.1 200 OK\r\n";
const CHUNKED = `${OK}Transfer-Encoding: chunked\r\n\r\n`;

function parse(text, { size = text.length, maxBodyBytes } = {}) {
  const parser = new ResponseParser(maxBodyBytes);
  const bytes = Buffer.from(text, "latin1");
  let response: HttpResponse | undefined;
  for (let at = 0; at < bytes.length && !response; at += size) response = parser.feed(bytes.subarray(at, at + size));
  response ??= parser.end();
  return response && { ...response, body: response.body.toString("latin1"), reusable: parser.reusable };
}

test("a body survives each framing and any division into reads", () => {
  const piece = fc.string({ minLength: 1, unit: fc.constantFrom("a", "0", "\r", "\n", "\xff", "\r\n\r\n", OK) });
  const property = fc.property(fc.array(piece), fc.integer({ min: 1, max: 90 }), (pieces, size) => {
    const body = pieces.join("");
    const chunks = pieces.map((each) => `${each.length.toString(16)}\r\n${each}\r\n`).join("");
    const sized = `${OK}Content-Length: ${body.length}\r\n\r\n${body}`;
    expect(parse(sized, { size })).toMatchObject({ status: 200, body, reusable: true });
    expect(parse(`${CHUNKED}${chunks}0\r\n\r\n`, { size })).toMatchObject({ body, reusable: true });
    expect(parse(`${OK}\r\n${body}`, { size })).toMatchObject({ body, reusable: false });
  });
  fc.assert(property, { seed: 1 });
});

test.each([`${OK}Content-Length: 2\r\n\r\nab`, `${CHUNKED}2\r\nab\r\n0\r\n\r\n`])(
  "no part of %j is a response",
  (text) => {
    for (let length = 1; length < text.length; length++) expect(parse(text.slice(0, length))).toBeUndefined();
  },
);

test.each([
  ["an interim response", `HTTP/1.1 100 Continue\r\n\r\n${OK}Content-Length: 1\r\n\r\na`, { status: 200, body: "a" }],
  ["no content", "HTTP/1.1 204 No Content\r\n\r\n", { status: 204, body: "", reusable: true }],
  ["no reason phrase", "HTTP/1.1 202\r\ncontent-length:0\r\n\r\n", { status: 202, reusable: true }],
  ["extensions and trailers", `${CHUNKED}1;x=y\r\na\r\n0\r\nT: 1\r\n\r\n`, { body: "a", reusable: true }],
  ["a repeated header", `${OK}A: 1\r\na:  2 \r\nConstructor: c\r\n\r\n`, { headers: { a: "1, 2", constructor: "c" } }],
  ["a wish to close", `${OK}Connection: Close\r\nContent-Length: 0\r\n\r\n`, { reusable: false }],
  ["the old version", "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", { reusable: false }],
  ["bytes after its end", `${OK}Content-Length: 1\r\n\r\na${OK}`, { body: "a", reusable: false }],
])("a response with %s is understood", (_what, text, expected) => {
  expect(parse(text)).toMatchObject(expected);
});

test.each([
  ["SSH-2.0-OpenSSH\r\n", "it has no status line"],
  ["HTTP/2 200\r\n\r\n", "it has no status line"],
  [`${OK}nameless\r\n\r\n`, "a header has no name"],
  [`${OK}Content-Length: 1\r\nContent-Length: 2\r\n\r\n`, "its length is ambiguous"],
  [`${OK}Content-Length: -1\r\n\r\n`, "its length is ambiguous"],
  [`${OK}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n`, "its length is ambiguous"],
  [`${OK}Transfer-Encoding: gzip\r\n\r\n`, "its length is ambiguous"],
  [`${CHUNKED}zz\r\n`, "a chunk's size is wrong"],
  [`${CHUNKED}1\r\nab\r\n`, "a chunk's size is wrong"],
])("%j is refused: %s", (text, why) => {
  expect(() => parse(text)).toThrow(`the answer is not HTTP/1.1: ${why}`);
});

test("headers and bodies have limits", () => {
  expect(() => parse(`${OK}A: ${"a".repeat(70_000)}`, { size: 1000 })).toThrow("its headers are too long");
  expect(() => parse(`${OK}\r\n${"a".repeat(2 ** 20 + 1)}`, { maxBodyBytes: 2 ** 20 })).toThrow("larger than 1 MiB");
});
