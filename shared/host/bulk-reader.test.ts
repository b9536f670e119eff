import { expect, test, vi } from "vitest";
import { kinds } from "../definition/kinds.ts";
import { ApiError } from "../kube/errors.ts";
import { OfflineCluster } from "../manifests/index.ts";
import { BulkReader } from "./bulk-reader.ts";

const { ClusterRole, ConfigMap } = kinds;
const NUMBERS = Array.from({ length: 30 }, (_, number) => number);

const configMap = (namespace, name, labels = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { namespace, name, labels },
  data: { name },
});
const roles = NUMBERS.map((number) => ({
  apiVersion: "rbac.authorization.k8s.io/v1",
  kind: "ClusterRole",
  metadata: { name: `role-${number}`, labels: { of: `${number}` } },
}));

/** Thirty parents, each with two ConfigMaps beside it and one in another namespace. */
function scene(homeOf, others = []) {
  const own = NUMBERS.flatMap((number) => [
    configMap(homeOf(number), `front-${number}`, { of: `${number}`, part: "front" }),
    configMap(homeOf(number), `back-${number}`, { of: `${number}`, part: "back" }),
    configMap("depot", `far-${number}`, { of: `${number}` }),
  ]);
  const objects = [...own, ...roles, ...others];
  const server = new OfflineCluster(objects);
  const truth = new OfflineCluster(objects);
  const list = vi.spyOn(server, "list");
  const parents = NUMBERS.map((number) => ({ namespace: homeOf(number), uid: `uid-${number}` }));
  const reader = new BulkReader(server, parents);
  async function expectTrueAnswers(kind, optionsOf) {
    for (const number of NUMBERS) {
      const options = { namespace: homeOf(number), ...optionsOf(`${number}`) };
      expect(await reader.list(kind, options)).toEqual(await truth.list(kind, options));
    }
  }
  return { list, reader, truth, expectTrueAnswers };
}

const together = () => "shop";
const spread = (number) => `shop-${number}`;
const labelled = (of) => ({ selector: { matchLabels: { of } } });
const notFront = [{ key: "part", operator: "NotIn", values: ["front"] }];

test.for([
  ["a label", together, ConfigMap, labelled],
  ["a label, in a namespace each", spread, ConfigMap, labelled],
  ["two labels", together, ConfigMap, (of) => ({ selector: { matchLabels: { part: "back", of } } })],
  [
    "an expression too",
    together,
    ConfigMap,
    (of) => ({ selector: { matchLabels: { of }, matchExpressions: notFront } }),
  ],
  ["a label that nothing has", together, ConfigMap, (of) => labelled(`no-${of}`)],
  ["a label, for metadata", together, ConfigMap, (of) => ({ ...labelled(of), metadataOnly: true })],
  ["a label, in all namespaces", together, ConfigMap, (of) => ({ ...labelled(of), namespace: undefined })],
  ["the namespace alone", spread, ConfigMap, () => ({})],
  ["a label, of a cluster-scoped kind", together, ClusterRole, labelled],
])("lists by %s are answered from one", async ([, homeOf, kind, optionsOf]) => {
  const { list, expectTrueAnswers } = scene(homeOf);
  await expectTrueAnswers(kind, optionsOf);
  expect(list).toHaveBeenCalledTimes(3);
});

test("a selector that narrows nothing down goes to the server", async () => {
  const { list, expectTrueAnswers } = scene(together);
  const anyOf = (of) => ({ selector: { matchExpressions: [{ key: "of", operator: "In", values: [of] }] } });
  await expectTrueAnswers(ConfigMap, anyOf);
  expect(list).toHaveBeenCalledTimes(NUMBERS.length + 1);
});

test("a collection of mostly other people's objects is given up, and no answer comes from a part of it", async () => {
  const others = Array.from({ length: 600 }, (_, number) => configMap("shop", `another-${number}`));
  const { list, expectTrueAnswers } = scene(together, others);
  await expectTrueAnswers(ConfigMap, labelled);
  expect(list).toHaveBeenCalledTimes(NUMBERS.length + 1);
});

test.for([
  ["is forbidden", () => Promise.reject(new ApiError(403, "Forbidden", "not in all namespaces"))],
  ["starts over", async (read) => read().then(read)],
])("a list of the collection that %s changes no answer", async ([, mishap]) => {
  const { list, truth, expectTrueAnswers } = scene(spread);
  list.mockImplementation((kind, options) =>
    options.namespace ? truth.list(kind, options) : mishap(() => truth.list(kind, options)),
  );
  await expectTrueAnswers(ConfigMap, labelled);
  expect(list).toHaveBeenCalledTimes(NUMBERS.length + 1);
});

test("a selector that the client refuses is refused from memory too", async () => {
  const { reader, expectTrueAnswers } = scene(together);
  await expectTrueAnswers(ConfigMap, labelled);
  await expect(reader.list(ConfigMap, { namespace: "shop", ...labelled("a b") })).rejects.toThrow("cannot be a value");
});

test("passes that read their one namespace at the same moment do not have all namespaces listed", async () => {
  const { list, reader } = scene(together);
  await Promise.all(NUMBERS.map(() => reader.get({ apiVersion: "v1", kind: "Namespace", name: "shop" })));
  expect(list).not.toHaveBeenCalled();
});
