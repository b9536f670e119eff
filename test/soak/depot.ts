import { children, defineFunction, kinds, matching, need, stage, z } from "unmoor";

const labels = { app: "web" };
const template = { metadata: { labels }, spec: { containers: [{ name: "main", image: "example:1" }] } };

async function send(method: string, url: string, signal: AbortSignal, authorization = "") {
  const answer = await fetch(url, { method, headers: { authorization }, signal });
  if (!answer.ok) throw new Error(`the ledger answered ${answer.status}`);
}

/** One of everything: held children, a held member, a needed input, an outside account, a cluster-scoped child. */
export default defineFunction({
  resource: {
    group: "soak.unmoor.dev",
    version: "v1",
    kind: "Depot",
    spec: z.object({ account: z.string(), shelves: z.int().min(1), note: z.string(), audited: z.boolean() }),
    status: z.object({ note: z.string() }),
  },
  owns: [kinds.Deployment, kinds.ConfigMap, kinds.ClusterRole],
  manages: [kinds.Secret],
  async reconcile({ metadata, spec }, { call }) {
    await call("open the account", (signal) => send("PUT", spec.account, signal));
    const role = {
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRole",
      metadata: { name: metadata.namespace },
    };
    return {
      children: [
        {
          apiVersion: "apps/v1",
          kind: "Deployment",
          metadata: { name: "web" },
          spec: { selector: { matchLabels: labels }, template },
        },
        ...(spec.audited ? [role] : []),
        ...Array.from({ length: spec.shelves }, (_, index) => ({
          apiVersion: "v1",
          kind: "ConfigMap",
          metadata: { name: `shelf-${index + 1}` },
          data: { note: spec.note },
        })),
      ],
      status: { note: spec.note },
    };
  },
  needs: () => ({ key: need(kinds.Secret, "key") }),
  teardown: ({ metadata, spec }, { key }) => [
    stage("web", children(kinds.Deployment)),
    stage("shelves", children(kinds.ConfigMap)),
    stage("records", matching(kinds.Secret, { matchLabels: { depot: metadata.name } })),
    stage("account", ({ signal }) => send("DELETE", spec.account, signal, key?.data?.token)),
  ],
});
