import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import fn from "../../functions/opentelemetry-collector/index.ts";
import { useCluster } from "../../infra/testing/cluster.ts";
import { until } from "../../infra/testing/wait.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import { kindOf } from "../../shared/kube/objects.ts";
import { conditionOf } from "../support/app.ts";
import { useCollectors, withClusterRbac } from "../support/collector.ts";
import { mismatches } from "./assertions.ts";
import { upstreamCrds, upstreamPath } from "./load.ts";

const PROJECT = "opentelemetry";
const SAMPLES = upstreamPath(PROJECT, "samples");
const VERSION = "0.158.0";
const crds = await upstreamCrds(PROJECT);
const k8s = useCluster({ crds, node: true });
const collectors = useCollectors(k8s, withClusterRbac(fn, ["standard", "nodes/proxy"]));

/** A file's documents, with the test runner's variables filled in and its fixed namespace replaced. */
function documents(file, namespace) {
  const text = readFileSync(join(SAMPLES, file), "utf8")
    .replace(/\(join\('', \['(.+)', \$collectorVersion\]\)\)/g, `$1${VERSION}`)
    .replaceAll("($collectorVersion)", VERSION)
    .replace(/chainsaw-\w+/g, namespace);
  return parseAllDocuments(text).flatMap((document) => document.toJS()?.items ?? document.toJS() ?? []);
}

/** As the runner applies: a create, or else a merge patch. */
async function put(document, namespace) {
  const manifest = { ...document, metadata: { ...document.metadata, namespace } };
  return (await k8s.get(manifest)) ? k8s.patch(manifest, manifest) : k8s.create(manifest);
}

/** Empty when some live object matches. */
async function shortfall(expected, namespace) {
  const absent = /^\(x_k8s_exists\(\$client, '(.+)', '(.+)', \$namespace, '(.+)'\)\)$/.exec(Object.keys(expected)[0]);
  const kind = kindOf(absent ? { apiVersion: absent[1], kind: absent[2] } : expected);
  const resource = await k8s.client.resource(kind);
  const all = resource ? await k8s.client.list(kind, { namespace: resource.namespaced ? namespace : undefined }) : [];
  const name = absent?.[3] ?? expected.metadata.name;
  const candidates = all.filter(({ metadata }) => !name || metadata.name === name);
  if (absent) return candidates.map(() => `${kind.kind} ${name} exists`);
  const faults = candidates.map((live) => mismatches(expected, live, `${kind.kind} ${live.metadata.name}`));
  return faults.sort((a, b) => a.length - b.length)[0] ?? [`there is no ${kind.kind} ${name}`];
}

async function holds(file, namespace) {
  let faults = [];
  const probe = async () => {
    const each = await Promise.all(documents(file, namespace).map((expected) => shortfall(expected, namespace)));
    faults = file.includes("error")
      ? each.flatMap((one, index) => (one.length ? [] : `#${index} exists`))
      : each.flat();
    return faults.length === 0;
  };
  await until(`${file} to hold`, probe, { context: () => faults });
}

const collectorsIn = (namespace) => k8s.client.list({ ...fn.resource, version: "v1beta1" }, { namespace });

async function settle(namespace) {
  for (const collector of await collectorsIn(namespace)) {
    await k8s.waitFor(collector, (live) => conditionOf(live, "Ready")?.observedGeneration === live.metadata.generation);
  }
}

/** There is no metrics server, so this scales as the autoscaler would. */
function scaleTo(replicas) {
  return (namespace) => {
    const ref = { apiVersion: "opentelemetry.io/v1beta1", kind: fn.resource.kind, namespace };
    const options = { subresource: "scale", fieldManager: "test" };
    return k8s.client.patch({ ...ref, name: "simplest-set-utilization" }, { spec: { replicas } }, options);
  };
}

async function removeAutoscalers(namespace) {
  for (const collector of await collectorsIn(namespace)) await k8s.patch(collector, { spec: { autoscaler: null } });
}

/** What stands in for a file, or comes before it, where upstream's runner or its cluster does the step. */
const INSTEAD = {
  "autoscale/02-install.yaml": scaleTo(2),
  // It expects a target allocator, which is reported as unsupported.
  "smoke-deletion/00-assert.yaml": async (namespace) => {
    const [collector] = await collectorsIn(namespace);
    expect(conditionOf(collector, "Unsupported").message).toMatch(/targetAllocator.enabled.*enableMetrics/);
    await k8s.patch(collector, { spec: { targetAllocator: { enabled: false } } });
    await settle(namespace);
    const others = documents("smoke-deletion/00-assert.yaml", namespace).filter(
      ({ kind, metadata }) => kind !== "ServiceMonitor" && !metadata.name?.includes("targetallocator"),
    );
    for (const expected of others) expect(await shortfall(expected, namespace)).toEqual([]);
  },
};
const BEFORE = { "autoscale/03-assert.yaml": scaleTo(1), "autoscale/04-error.yaml": removeAutoscalers };

const isCheck = (file) => /assert|error/.test(file);
const entries = readdirSync(SAMPLES, { withFileTypes: true });
const scenarios = entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);

describe("on upstream's CRD", { timeout: 240_000 }, () => {
  test.each(scenarios)("%s meets upstream's assertions, and then causes no write", async (scenario) => {
    const namespace = await k8s.namespace("watched");
    const order = (file) => `${file.slice(0, 2)}${Number(isCheck(file))}${file}`;
    const files = readdirSync(join(SAMPLES, scenario)).sort((a, b) => (order(a) < order(b) ? -1 : 1));
    for (const file of files.map((name) => `${scenario}/${name}`)) {
      await BEFORE[file]?.(namespace);
      if (INSTEAD[file]) await INSTEAD[file](namespace);
      else if (isCheck(file)) await holds(file, namespace);
      else for (const one of documents(file, namespace)) if (one.kind !== "Namespace") await put(one, namespace);
      await settle(namespace);
    }
    for (const collector of await collectorsIn(namespace)) {
      expect(conditionOf(collector, "Ready").status).toBe("True");
      expect(await collectors.writesAtRest(collector)).toEqual([]);
      await k8s.delete(collector);
      await k8s.waitUntilGone(collector);
    }
  });

  const single = entries.filter((entry) => entry.isFile()).map(({ name }) => name);
  test.each(single)("%s runs or is reported, causes no write, and goes", async (file) => {
    const namespace = await k8s.namespace("watched");
    const collector = await put(documents(file, namespace)[0], namespace);
    await settle(namespace);
    const [stored] = await collectorsIn(namespace);
    expect(conditionOf(stored, "Ready").reason).toBe(file === "sidecar.yaml" ? "UnsupportedField" : "Reconciled");
    expect(await collectors.writesAtRest(stored)).toEqual([]);
    await k8s.delete(collector, "Foreground");
    await k8s.waitUntilGone(collector);
  });
});

test("upstream's CRD takes tolerations without a mode once it has the default that the manual adds", async () => {
  const namespace = await k8s.namespace();
  const [sample] = documents("core_v1beta1_opentelemetrycollector.yaml", namespace);
  const create = () => put({ ...sample, spec: { ...sample.spec, tolerations: [{ operator: "Exists" }] } }, namespace);
  await expect(create()).rejects.toThrow(/no such key: mode/);
  const { versions } = structuredClone(crds[0].spec);
  versions[1].schema.openAPIV3Schema.properties.spec.properties.mode.default = "deployment";
  await k8s.patch(crds[0], { spec: { versions } });
  expect((await until("the collector to be accepted", create)).spec.mode).toBe("deployment");
});

/** The fields that one schema has and the other would prune. */
function lost(theirs, ours, path) {
  if (!ours) return [path];
  if (theirs.items) return lost(theirs.items, ours.items, `${path}[]`);
  const keepsUnknown = ours["x-kubernetes-preserve-unknown-fields"] && path !== "spec";
  return Object.entries(theirs.properties ?? {}).flatMap(([name, field]) =>
    keepsUnknown && !ours.properties?.[name] ? [] : lost(field, ours.properties?.[name], `${path}.${name}`),
  );
}

test.each(crds[0].spec.versions)("the generated CRD keeps every field of upstream's $name", ({ schema }) => {
  const ours = generateCrd(fn).spec.versions[0].schema.openAPIV3Schema.properties.spec;
  expect(lost(schema.openAPIV3Schema.properties.spec, ours, "spec")).toEqual([]);
});
