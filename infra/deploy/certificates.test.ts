import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith, selfSigned } from "../../test/support/loopback.ts";
import { ensureCertificates } from "./certificates.ts";

const inDays = (days: number) => ({ now: new Date(Date.now() + days * 24 * 3600 * 1000) });
const read = (folder: string, name: string) => readFileSync(join(folder, name), "utf8");

test("generated keys are private, and a dry run writes nothing", async () => {
  const folder = folderWith();
  await ensureCertificates(folder, "a.example", { dryRun: true });
  expect(readdirSync(folder)).toEqual([]);
  await ensureCertificates(folder, "a.example");
  expect(["ca.key", "tls.key"].map((name) => statSync(join(folder, name)).mode & 0o777)).toEqual([0o600, 0o600]);
});

test.each([
  ["::1", 300, "unchanged", true],
  ["::1", 340, "updated", true],
  ["b.example", 0, "updated", true],
  ["::1", 3640, "updated", false],
])("asked for %s after %i days they are %s (same CA: %s)", async (host, days, outcome, sameAuthority) => {
  const folder = folderWith();
  const first = await ensureCertificates(folder, "::1");
  const second = await ensureCertificates(folder, host, inDays(days));
  expect([second.outcome, second.authority === first.authority]).toEqual([outcome, sameAuthority]);
  const serving = new X509Certificate(read(folder, "tls.crt"));
  expect(serving.checkIP("::1")).toBeTruthy();
  expect(serving.verify(new X509Certificate(String(second.authority)).publicKey)).toBe(true);
  expect((await ensureCertificates(folder, host, inDays(days))).outcome).toBe("unchanged");
});

const [own, other] = [selfSigned("own"), selfSigned("other")];

test("a key that shares a file with the CA is not handed on", async () => {
  const folder = folderWith({ "tls.crt": own.cert, "tls.key": own.key, "ca.crt": own.key + own.cert });
  expect(await ensureCertificates(folder, "127.0.0.1")).toEqual({ folder, outcome: "kept", authority: own.cert });
});

test.each([
  ["is for IP Address:127.0.0.1, not a.example", "a.example", { "tls.crt": own.cert }],
  ["tls.key is not the key of tls.crt", "127.0.0.1", { "tls.crt": own.cert, "tls.key": other.key }],
  ["was not issued by ca.crt", "127.0.0.1", { "tls.crt": own.cert, "ca.crt": other.cert }],
  ["tls.crt is missing", "127.0.0.1", { "tls.key": own.key }],
])("somebody else's are left as they are when: %s", async (message, host, files) => {
  const folder = folderWith(files);
  await expect(ensureCertificates(folder, host)).rejects.toThrow(message);
  expect(Object.fromEntries(readdirSync(folder).map((name) => [name, read(folder, name)]))).toEqual(files);
});
