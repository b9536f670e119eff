// Puts back what the first release left in a cluster.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { parseAllDocuments } from "yaml";
import type { TestCluster } from "../../infra/testing/cluster.ts";

const read = (file: string) =>
  parseAllDocuments(readFileSync(`test/fixtures/released/${file}`, "utf8")).map((each) => each.toJS());

export const STATE = read("state.yaml");
export const ACCESS = read("access.yaml");

/** Where the API server keeps each kind. */
const PREFIXES = {
  ConfigMap: "configmaps",
  Deployment: "deployments",
  Library: "released.unmoor.dev/libraries",
  PersistentVolumeClaim: "persistentvolumeclaims",
  Role: "roles",
  RoleBinding: "rolebindings",
  Secret: "secrets",
  Service: "services/specs",
  TeardownPolicy: "unmoor.dev/teardownpolicies",
};

/** Straight into this control plane's etcd, because the API server would give the object a new uid. */
async function restoreOne(k8s: TestCluster, { metadata: { resourceVersion: _, ...metadata }, ...body }) {
  const key = ["/registry", PREFIXES[body.kind], metadata.namespace, metadata.name].filter(Boolean).join("/");
  const socketPath = join(dirname(k8s.plane.kubeconfig), "localhost:1");
  const put = request({ socketPath, method: "POST", path: "/v3/kv/put", agent: false });
  put.end(JSON.stringify({ key: btoa(key), value: btoa(JSON.stringify({ ...body, metadata })) }));
  const [response] = await once(put, "response");
  const answer = await text(response);
  if (response.statusCode !== 200) throw new Error(`etcd refused ${key}: ${answer}`);
}

export async function restore(k8s: TestCluster, objects): Promise<void> {
  for (const name of new Set(objects.flatMap(({ metadata }) => metadata.namespace ?? []))) {
    await k8s.create({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
  }
  for (const object of objects) await restoreOne(k8s, object);
}

export function objectsIn(namespace: string) {
  const find = (kind, name) =>
    [...STATE, ...ACCESS].find(
      (each) => each.kind === kind && each.metadata.namespace === namespace && name.test(each.metadata.name),
    );
  return {
    parent: find("Library", /main/) ?? find("ConfigMap", /^main$/),
    witness: find("ConfigMap", /-unmoor-/),
    door: find("Service", /door/),
    desk: find("Deployment", /desk/),
    rules: find("ConfigMap", /rules/),
    shelves: find("PersistentVolumeClaim", /shelves/),
    key: find("Secret", /key/),
    binding: find("RoleBinding", /staff/),
    role: find("Role", /reader/),
  };
}
