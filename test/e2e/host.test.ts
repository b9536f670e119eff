import { describe, expect, test } from "vitest";
import { deleteOrder, mark, writes } from "../../infra/testing/audit.ts";
import { useCluster } from "../../infra/testing/cluster.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import { decodeReply } from "../../shared/events/index.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { manualReportSchema } from "../../shared/host/manual-report.ts";
import { createFunctionApp } from "../../shared/host/routes/functions.ts";
import { connect } from "../../shared/kube/client.ts";
import { silentLogger as log } from "../../shared/log.ts";
import note from "../fixtures/cli/note.ts";
import { eventFor, noteIn, partIn } from "../fixtures/cli/objects.ts";
import { startProxy } from "../support/proxy.ts";

const cluster = useCluster({ crds: [generateCrd(note)] });
const host = (client = cluster.unmoor.client, fn = note) =>
  createFunctionApp([fn], { reader: client, writer: client, log });

async function byHand(namespace: string, query = "", app = host()) {
  const response = await app.request(`/reconcile/notebook/${namespace}/memo${query}`, { method: "POST" });
  const report = manualReportSchema.parse(await response.json());
  return { status: response.status, ...report, done: report.writes.map(({ verb, target }) => `${verb} ${target}`) };
}

function structured(event: object) {
  return { method: "POST", headers: { "content-type": "application/cloudevents+json" }, body: JSON.stringify(event) };
}

async function newNote(spec = {}) {
  const namespace = await cluster.namespace();
  await cluster.create(noteIn(namespace, spec));
  return namespace;
}

async function deletedNote() {
  const namespace = await newNote();
  await byHand(namespace);
  await cluster.delete(noteIn(namespace));
  return namespace;
}

describe.concurrent("the host on a real API server", () => {
  test("a dry run lists the writes of the real run and sends none", async ({ expect }) => {
    const namespace = await newNote();
    const planned = await byHand(namespace, "?dryRun=true");
    expect(planned).toMatchObject({ status: 200, dryRun: true });
    expect(await writes(cluster.plane, { namespace })).toEqual([]);

    const real = await byHand(namespace, "?dryRun=false");
    expect(real).toMatchObject({ status: 200, dryRun: false, outcome: "reconcile.completed" });
    expect(real.done.toSorted()).toEqual(planned.done.toSorted());
    expect(real.done).toContain(`create ConfigMap ${namespace}/memo-final`);
    expect(await cluster.get(partIn(namespace))).toMatchObject({ data: { text: "hello" } });
    expect((await byHand(namespace)).done).toEqual([]);
  });

  test("one manual run follows a teardown through all its stages", async ({ expect }) => {
    const namespace = await deletedNote();
    const since = await mark(cluster.plane);
    const planned = await byHand(namespace, "?dryRun=true");
    expect(planned.done.filter((line) => line.startsWith("delete"))).toEqual([
      `delete ConfigMap ${namespace}/memo-draft`,
    ]);
    expect(await writes(cluster.plane, { namespace, since })).toEqual([]);

    const report = await byHand(namespace);
    expect(report).toMatchObject({ status: 200, outcome: "teardown.completed" });
    expect(report.completedStages[0]).toBe("draft");
    expect(report.done).toContain(`delete ConfigMap ${namespace}/memo-draft`);
    const order = await deleteOrder(cluster.plane, { namespace, resource: "configmaps" });
    expect(order).toEqual(["configmaps/memo-draft", "configmaps/memo-final"]);
    expect(await cluster.get(noteIn(namespace))).toBeUndefined();
  });

  test("a manual run that has to wait says what for", async ({ expect }) => {
    const namespace = await deletedNote();
    await cluster.addFinalizer(partIn(namespace, "draft"));
    const blockers = [{ name: "memo-draft", finalizers: ["example.com/keep"] }];
    expect(await byHand(namespace)).toMatchObject({
      status: 200,
      outcome: "teardown.waiting",
      stage: "draft",
      blockers,
    });
  });

  test("a manual run that fails still lists what it did", async ({ expect }) => {
    const namespace = await newNote({ fail: true });
    const report = await byHand(namespace);
    expect(report).toMatchObject({ status: 500, message: expect.stringContaining("the note asked to fail") });
    expect(report.done).toContain(`status Note ${namespace}/memo`);
  });

  test("a manual run ends although the function always asks for another pass", async ({ expect }) => {
    const restless = { ...note, reconcile: () => ({ requeueAfterSeconds: 0 }) };
    const report = await byHand(await newNote(), "", host(undefined, restless));
    expect(report).toMatchObject({ status: 200, requeueAfterSeconds: 0 });
  });

  test("an event does one stage, and its reply sent back starts the next", async ({ expect }) => {
    const namespace = await deletedNote();
    const first = await host().request("/", structured(eventFor(namespace, EventType.resourceChanged)));
    const [headers, body] = [first.headers, await first.text()];
    expect(decodeReply(headers, body)).toMatchObject({ type: EventType.stageCompleted, data: { stage: "draft" } });
    expect(await cluster.get(partIn(namespace))).toBeDefined();

    expect((await host().request("/", { method: "POST", headers, body })).status).toBe(200);
    expect(await cluster.get(partIn(namespace))).toBeUndefined();
  });
});

test("an API server that fails midway gives 503, with the stages done so far", async ({ onTestFinished }) => {
  const namespace = await deletedNote();
  let down = false;
  const proxy = await startProxy(cluster.plane, ({ method, path }) => {
    down ||= method === "DELETE" && path.endsWith("/memo-final");
    return down ? "reset" : undefined;
  });
  onTestFinished(() => proxy.close());
  const app = host(await connect({ kubeconfig: proxy.kubeconfig }));
  expect((await app.request("/readyz")).status).toBe(200);

  const report = await byHand(namespace, "", app);
  expect(report).toMatchObject({ status: 503, outcome: "reconcile.failed", completedStages: ["draft"] });
  expect(report.done).toContain(`delete ConfigMap ${namespace}/memo-draft`);
  const response = await app.request("/", structured(eventFor(namespace)));
  expect([response.status, await response.text()]).toEqual([
    503,
    expect.stringContaining("cannot reach the API server"),
  ]);
  expect([(await app.request("/healthz")).status, (await app.request("/readyz")).status]).toEqual([200, 503]);
});
