import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { AuditLog } from "./audit.ts";

function line(name, stage, verb = "get") {
  return `${JSON.stringify({ auditID: name, stage, verb, user: {}, objectRef: { name } })}\n`;
}

function logWith(...lines) {
  const folder = mkdtempSync(join(tmpdir(), "unmoor-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, "audit.log");
  writeFileSync(file, lines.join(""));
  const log = new AuditLog(file);
  return { file, log, names: async () => (await log.entries()).map(({ name }) => name) };
}

test("entries are in order of arrival, whichever was answered first", async () => {
  const { names } = logWith(
    line("a", "RequestReceived"),
    line("b", "RequestReceived"),
    line("b", "ResponseComplete"),
    line("a", "ResponseComplete"),
  );
  expect(await names()).toEqual(["a", "b"]);
});

test("a watch is entered once, when it begins", async () => {
  const { file, names } = logWith(line("w", "RequestReceived", "watch"), line("w", "ResponseStarted", "watch"));
  expect(await names()).toEqual(["w"]);
  appendFileSync(file, line("w", "ResponseComplete", "watch"));
  expect(await names()).toEqual(["w"]);
});

test("an answer whose line comes late, and in two pieces, is waited for", async () => {
  const answer = Buffer.from(line("é", "ResponseComplete"));
  const middle = answer.lastIndexOf("é") + 1;
  const { file, names } = logWith(line("é", "RequestReceived"));
  appendFileSync(file, answer.subarray(0, middle));
  const reading = names();
  setTimeout(() => appendFileSync(file, answer.subarray(middle)), 100);
  expect(await reading).toEqual(["é"]);
});

test("concurrent readers see each entry once", async () => {
  const { names } = logWith(line("a", "RequestReceived"), line("a", "ResponseComplete"));
  expect(await Promise.all([names(), names()])).toEqual([["a"], ["a"]]);
});
