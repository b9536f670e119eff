import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { standInCrds } from "../../infra/local/cluster-api/index.ts";
import { mark, writes } from "../../infra/testing/audit.ts";
import { useCluster } from "../../infra/testing/cluster.ts";
import { runCli, startCli } from "../support/process.ts";

/** The pids of everything below a process, whatever its process group. */
function descendantsOf(pid) {
  const table = execFileSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" }).trim().split("\n");
  const rows = table.map((row) => row.trim().split(/\s+/).map(Number));
  const below = (parent) => rows.filter(([, ppid]) => ppid === parent).flatMap(([child]) => [child, ...below(child)]);
  return below(pid);
}

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

const k8s = useCluster();
const flags = () => ["demo", "--kubeconfig", k8s.unmoor.kubeconfig];

test("Ctrl-C leaves no process and no file, and the ambient cluster is never used", async () => {
  const folder = mkdtempSync(join(tmpdir(), "demo-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const demo = startCli(["demo"], { env: { TMPDIR: folder, KUBECONFIG: k8s.unmoor.kubeconfig } });
  await demo.waitForLine(/create Cluster/);
  const pids = descendantsOf(demo.pid);
  expect(pids.length).toBeGreaterThanOrEqual(5);
  expect(await demo.kill("SIGINT")).toMatchObject({ code: 130, stderr: "" });
  expect(pids.filter(isAlive)).toEqual([]);
  expect(readdirSync(folder)).toEqual([]);
  expect((await k8s.plane.audit()).filter(({ user }) => user === "unmoor")).toEqual([]);
});

describe("with --kubeconfig", () => {
  async function inventory() {
    const kinds = [
      { group: "", kind: "Namespace" },
      { group: "apiextensions.k8s.io", kind: "CustomResourceDefinition" },
      { group: "admissionregistration.k8s.io", kind: "ValidatingAdmissionPolicy" },
      { group: "admissionregistration.k8s.io", kind: "ValidatingAdmissionPolicyBinding" },
    ];
    return (await Promise.all(kinds.map((kind) => k8s.client.list(kind)))).flat().map(({ metadata }) => metadata.name);
  }

  test("it checks the order by resource version, prints plain text, and removes what it made", async () => {
    const before = await inventory();
    const { code, stdout, stderr } = await runCli(flags());
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    expect(stdout).toMatch(/SIGKILL.*by resource version.*each stage was absent/s);
    expect(stdout).not.toContain("\u001b");
    expect(await inventory()).toEqual(before);
  });

  test("it removes what it made after Ctrl-C too", async () => {
    const before = await inventory();
    const demo = startCli(flags());
    await demo.waitForLine(/created +Machine harbour-control-plane/);
    expect(await demo.kill("SIGINT")).toMatchObject({ code: 130, stderr: "" });
    expect(await inventory()).toEqual(before);
  });

  test("it refuses a cluster that has Cluster API, and writes nothing", async () => {
    const [{ metadata, ...crd }] = standInCrds;
    await k8s.create({ ...crd, metadata: { name: metadata.name } });
    const since = await mark(k8s.plane);
    const { code, stderr } = await runCli(flags());
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining(metadata.name) });
    expect(await writes(k8s.plane, { since })).toEqual([]);
  });
});
