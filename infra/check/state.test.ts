import { expect, test } from "vitest";
import { ExpectedState, stateOf } from "./state.ts";

const object = (kind: string, name: string, body = {}, uid = name) => ({
  apiVersion: "v1",
  kind,
  metadata: { name, uid },
  ...body,
});

/** What one run leaves, with everything that must differ between runs. */
function run(n: number, changes = {}) {
  const namespace = `check-${n}`;
  const conditions = [
    { type: "Ready", status: "True", lastTransitionTime: `2026-01-0${n}T00:00:00Z` },
    { type: "Paused" },
  ];
  const objects = {
    parent: object("Queue", "jobs", { status: { conditions: n % 2 ? conditions : conditions.toReversed() } }, "parent"),
    service: object("Service", "web", { spec: { clusterIP: `10.96.0.${n}`, host: `web.${namespace}` }, status: { n } }),
    secret: object("Secret", "login", { data: { password: `random-${n}`, user: "admin" } }),
    role: object("ClusterRole", `jobs-hash${n}`, { rules: [{ verbs: ["get"] }] }),
    ...changes,
  };
  return stateOf(Object.values(objects).filter(Boolean), namespace, "parent");
}

const expected = new ExpectedState(run(1), run(2));

test("runs that differ only in what must differ are alike, and what cannot be compared is named", () => {
  expect(expected.difference(run(3))).toBeUndefined();
  expect(expected.varying).toEqual(["Secret login: data.password"]);
});

test.for([
  [{ service: undefined }, "Service web is missing"],
  [
    { extra: object("ClusterRole", "jobs-other") },
    "ClusterRole jobs-hash3, ClusterRole jobs-other: 2 of these, against 1",
  ],
  [{ extra: object("ConfigMap", "stray") }, "ConfigMap stray: 1 of these, against 0"],
  [
    { role: object("ClusterRole", "jobs-hash3", { rules: [{ verbs: ["*"] }] }) },
    'rules[0].verbs[0] = "*", against "get"',
  ],
  [{ parent: object("Queue", "jobs", {}, "parent") }, 'status.conditions[Ready].type = absent, against "Ready"'],
  [{ secret: object("Secret", "login", { data: { user: "root" } }) }, "data.user = a value, against a value"],
])("a difference is found and described: %#", ([changes, message]) => {
  expect(expected.difference(run(3, changes))).toContain(message);
});
