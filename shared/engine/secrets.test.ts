import fc from "fast-check";
import { expect, test } from "vitest";
import { digest } from "../json.ts";
import { ApiError } from "../kube/errors.ts";
import { createLogger } from "../log.ts";
import { Secrets } from "./secrets.ts";

const base64 = (text: string) => Buffer.from(text).toString("base64");

function knowing(...values: string[]) {
  const secrets = new Secrets({ namespace: "shop", name: "orders" });
  const data = Object.fromEntries(values.map((value, index) => [index, base64(value)]));
  secrets.note({ apiVersion: "v1", kind: "Secret", metadata: { name: "login" }, data });
  return secrets;
}

test.each([
  ["plain", ["open sesame"], "bad: open sesame!", "bad: [redacted]!"],
  ["in base64", ["open sesame"], `bad: ${base64("open sesame")}`, "bad: [redacted]"],
  ["quoted", ['say "hi" \\'], JSON.stringify('say "hi" \\'), '"[redacted]"'],
  ["in a URL", ["p@ss/word"], "db://me:p%40ss%2Fword@host", "db://me:[redacted]@host"],
  ["without its newline", ["hunter22\n"], "<hunter22>", "<[redacted]>"],
  ["of several lines, by the line", ["a: 1\nkey: 0123456789abcdef\n"], "at key: 0123456789abcdef", "at [redacted]"],
  ["that overlaps another", ["abcdefgh12", "gh12345678"], "abcdefgh12345678", "[redacted]"],
  ["that is short, as a whole word only", ["solr"], "solr in solrcloud", "[redacted] in solrcloud"],
  ["unless it is the object's name or namespace", ["orders", "shop"], "shop/orders", "shop/orders"],
  ["unless it has three characters", ["the"], "the end", "the end"],
])("a value is redacted %s", (_name, values, text, expected) => {
  expect(knowing(...values).redact(text)).toBe(expected);
});

test("no long value survives, whatever surrounds it", () => {
  const value = fc.string({ minLength: 12, unit: "grapheme" }).filter((text) => text.trim().length >= 12);
  const property = fc.property(value, fc.string(), fc.string(), (secret, before, after) => {
    const redacted = knowing(secret).redact(`${before}${secret}${after}${base64(secret)}`);
    expect(redacted).not.toContain(secret.trim());
    expect(redacted).not.toContain(base64(secret));
  });
  fc.assert(property, { seed: 1 });
});

test("a short value goes from prose, and stays in fields that merely equal it", () => {
  const report = { conditions: [{ status: "True", message: "it is True" }], status: { url: "x:long-password@db" } };
  expect(knowing("True", "long-password").scrub(report)).toEqual({
    conditions: [{ status: "True", message: "it is [redacted]" }],
    status: { url: "x:[redacted]@db" },
  });
});

test("a guarded log and a censored error repeat nothing", () => {
  const secrets = knowing("hunter22");
  let written = "";
  const log = secrets.guard(createLogger({ stream: { write: (line) => (written += line) } }));
  log.with({ a: "hunter22" }).warn("hunter22", { b: [{ c: "hunter22" }], error: new Error("hunter22") });
  log.warn("parsed", { url: new URL("db://me:hunter22@host"), bytes: Buffer.from("hunter22") });
  expect(written.match(/\[redacted\]/g)).toHaveLength(6);
  const error = secrets.censor(new ApiError(422, "PATCH", { message: "hunter22 is invalid" }));
  expect([error.message, error.said]).toEqual(["PATCH: [redacted] is invalid", "[redacted] is invalid"]);
});

test("a digest of a Secret's values tells repeats apart, but cannot be worked out from a guess", () => {
  const secrets = knowing("hunter22");
  const [same, again, other] = ["a", "a", "b"].map((pin) => secrets.privateDigest("Secret", { pin }));
  expect([same === again, same === other, same === digest({ pin: "a" }, 8)]).toEqual([true, false, false]);
  expect(secrets.privateDigest("ConfigMap", { copy: "hunter22" })).toBeDefined();
  expect(secrets.privateDigest("ConfigMap", { text: "hello" })).toBeUndefined();
});
