// The watcher restarts behind a broker, among so many objects that a sweep's event and its reply are both full.
import { afterAll, beforeAll, expect, test } from "vitest";
import { useCluster } from "../../infra/testing/cluster.ts";
import { until } from "../../infra/testing/wait.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import memo from "../fixtures/deploy/memo.ts";
import { startBroker } from "../support/broker.ts";
import { printManifests, refusals, startPod } from "../support/deployment.ts";
import { numbered } from "../support/samples.ts";

const KIB = 1024;
const WATCHER = "unmoor-watcher";
const namespace = "n".repeat(63);
const names = numbered("m".repeat(248), 2_500).toSorted().reverse();
/** It belongs to the first of `names`, which a list gives last. */
const child = { apiVersion: "v1", kind: "ConfigMap", namespace, name: "child" };

const k8s = useCluster({ crds: [generateCrd(memo)] });
const pods = {};
let manifests = [];
let broker: Awaited<ReturnType<typeof startBroker>>;
let maxBytes = Infinity;
let count = 0;

beforeAll(async () => {
  manifests = JSON.parse(await printManifests("knative", ["test/fixtures/deploy/memo.ts", "-o=json"])).items;
  for (const manifest of manifests) if (!manifest.apiVersion.includes("knative.dev")) await k8s.apply(manifest);
  broker = await startBroker({
    manifests,
    locate: async ({ name }) => (await pods[name]).url,
    tokenFor: async () => "",
    isReady: () => true,
    random: Math.random,
    mishaps: { drop: 0, duplicate: 0, delay: 0, early: 0 },
    fits: (bytes) => bytes <= maxBytes,
  });
  pods.memo = startPod(k8s, manifests, "memo", { env: { K_SERVICE: "memo" } });
  await k8s.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
});

afterAll(async () => {
  broker?.close();
  await Promise.all(Object.values(pods).map(async (pod) => (await pod).process.stop()));
});

/** Runs a new watcher until every object has had a pass, or a sweep has found it settled. Measures what the broker took. */
async function runWatcher() {
  const { ceOverrides } = manifests.find(({ kind }) => kind === "SinkBinding").spec;
  const env = { K_SINK: broker.url, K_CE_OVERRIDES: JSON.stringify(ceOverrides) };
  pods[WATCHER] = startPod(k8s, manifests, WATCHER, { env });
  const [events, replies, checked] = [new Map(), [], new Set()];
  const areAllChecked = () => {
    for (const { attributes, body } of broker.routed.splice(0)) {
      const message = { ...JSON.parse(body), bytes: Buffer.byteLength(body) };
      if (attributes.sentby) events.set(attributes.id, message);
      const event = events.get(attributes.inreplyto);
      if (!event) continue;
      replies.push(message);
      const settled = event.hints.sweep?.filter((_, index) => message.swept?.[index]) ?? [];
      for (const { name } of [event, ...settled]) checked.add(name);
    }
    return checked.size === count;
  };
  await until("every object to be checked", areAllChecked, { timeout: 1_200_000 });
  // On this signal it gives up its Lease, for which the next one would have to wait.
  await (await pods[WATCHER]).process.kill("SIGTERM");
  const largest = (messages) => Math.round(Math.max(...messages.map(({ bytes }) => bytes)) / KIB);
  return { events: events.size, eventKiB: largest([...events.values()]), replyKiB: largest(replies) };
}

/** Has this many objects settle, and then starts the watcher again with the child missing. */
async function restartAmong(wanted) {
  const create = (name) => {
    const spec = name === names[0] ? { child: child.name } : {};
    return k8s.create({ apiVersion: "example.dev/v1", kind: "Memo", metadata: { namespace, name }, spec });
  };
  for (; count < wanted; count += 20) await Promise.all(names.slice(count, count + 20).map(create));
  await runWatcher();
  await k8s.delete(child);
  const seen = await runWatcher();
  console.log(
    `${count} objects: ${seen.events} events of up to ${seen.eventKiB} KiB, replies of up to ${seen.replyKiB} KiB`,
  );
  expect(await k8s.get(child)).toBeDefined();
  expect(await refusals(k8s)).toEqual([]);
  return seen;
}

test.for([
  ["reply", 120, true],
  ["event", 240, false],
])("a broker that takes only 64 KiB refuses the %s, and each object gets a pass", async ([, wanted, wasAsked]) => {
  maxBytes = 64 * KIB;
  const { events, eventKiB } = await restartAmong(wanted);
  expect(eventKiB > 1).toBe(wasAsked);
  expect(events).toBeGreaterThanOrEqual(wanted);
});

test("full sweeps pass a broker that takes 1 MiB", async () => {
  maxBytes = 1024 * KIB;
  const { events, eventKiB, replyKiB } = await restartAmong(names.length);
  expect(Math.min(eventKiB, replyKiB)).toBeGreaterThanOrEqual(899);
  expect(events).toBeLessThan(names.length / 20);
});
