// `explain` and `release` must say of a teardown what the engine would do with it.
import { expect, test } from "vitest";
import { refTo } from "../../shared/kube/objects.ts";
import { OfflineCluster } from "../../shared/manifests/index.ts";
import { entryFor, markerFor, markKey, markText, seal, witnessFor } from "../../shared/stored/index.ts";
import { diagnose } from "../explain/diagnose.ts";
import { renderText } from "../explain/index.ts";
import { previewLines } from "../release/index.ts";
import { planAll } from "../release/plan-all.ts";
import { searchKinds } from "../release/search.ts";
import { Snapshot } from "./index.ts";

const deletionTimestamp = "2030-01-01T11:00:00Z";

function make(kind, name, metadata = {}) {
  const uid = `${Buffer.from(name.slice(-4).padEnd(4)).toString("hex")}-0000-0000-0000-000000000000`;
  return { apiVersion: "v1", kind, metadata: { namespace: "shop", name, uid, ...metadata } };
}

const marker = markerFor("app", make("Service", "app"));
const rival = markerFor("app", make("Service", "rival"));
const owned = { ownerReferences: [{ ...refTo(make("Service", "app")), controller: true }] };

function marked(name, stage, mark, metadata = {}, markers = [marker]) {
  const labels = Object.fromEntries(markers.map((each) => [markKey(each), stage]));
  const annotations = Object.fromEntries(markers.map((each) => [markKey(each), markText({ v: 1, ...each, ...mark })]));
  return make("ConfigMap", name, { labels, annotations, ...metadata });
}

const child = (name, metadata) => marked(name, "first", { child: true, witness: true }, metadata);
const witness = (metadata) => marked(witnessFor(marker).metadata.name, "", { child: true, witness: true }, metadata);

/** What each command prints for a parent with these objects. Its first stage also selects the ConfigMap `input`. */
async function shown(objects, metadata = { deletionTimestamp }) {
  const parent = make("Service", "app", { finalizers: ["unmoor.dev/app"], ...metadata });
  const stages = [{ name: "first", members: [{ group: "", kind: "ConfigMap", name: "input" }] }, { name: "second" }];
  const inventory = { finalizer: "unmoor.dev/app", stages, children: objects.map(entryFor), guarded: [] };
  parent.metadata.annotations = { "unmoor.dev/inventory.app": seal(parent, inventory) };
  const cluster = new OfflineCluster([parent, ...objects]);
  const served = { resources: await cluster.kindsIn(""), failedGroups: [] };

  const options = { now: new Date("2030-01-01T12:00:00Z"), functions: [], flags: [], dueSince: new Map() };
  const { explanation } = await diagnose(cluster, served, parent, options);
  const snapshot = new Snapshot(cluster, served);
  await searchKinds(snapshot);
  const all = await snapshot.evaluate(() => planAll(snapshot, ["app"], []));
  const plans = all.filter(({ object }) => object.name === "app");
  return { explain: renderText(explanation).join("\n"), release: previewLines({ plans }).join("\n") };
}

test("with the witness intact, a child that was disowned by hand stays, and the others go", async () => {
  const objects = [witness(owned), child("kept"), child("goes", owned)];
  const { explain, release } = await shown(objects);
  expect(explain).not.toContain("orphan deletion");
  expect(explain).toMatch(/stage first: waiting\n[^\n]*ConfigMap goes/);
  expect(explain.match(/ConfigMap kept.*/g)).toEqual(["ConfigMap kept stays: somebody took its owner reference"]);
  expect(release).toContain("ConfigMap shop/kept stays");
  expect(release).toContain("ConfigMap shop/goes is left to the garbage collector");
  expect((await shown(objects, {})).explain).toMatch(/would leave:\n {2}ConfigMap kept: somebody took/);
});

test("a disowned witness shows an orphan deletion, in which every child stays", async () => {
  const { explain, release } = await shown([witness(), child("next", owned)]);
  expect(explain).toContain("orphan deletion");
  expect(release).toContain("ConfigMap shop/next stays");
});

test.for([
  ["this parent", [marker]],
  ["several parents", [marker, rival]],
])("a deleted member that stays only as an input of %s counts as absent", async ([, markers]) => {
  const finalizers = markers.map(markKey);
  const input = (...more) =>
    marked("input", "", { needed: true }, { deletionTimestamp, finalizers: [...finalizers, ...more] }, markers);
  const absent = await shown([input()]);
  expect(absent.explain).toContain("stage first: done");
  expect(absent.release).not.toContain("input stays");

  const present = await shown([input("example.com/keep")]);
  expect(present.explain).toContain("stage first: waiting");
  expect(present.release).toContain("input stays");
});
