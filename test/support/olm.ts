import { afterAll, beforeAll } from "vitest";
import off from "../../functions/cluster-service-version/index.ts";
import { describeRequest, mark, writes } from "../../infra/testing/audit.ts";
import type { TestCluster } from "../../infra/testing/cluster.ts";
import { until } from "../../infra/testing/wait.ts";
import { startWatcher, type Watcher } from "../../infra/watcher/index.ts";
import { withSettings } from "../../shared/definition/function.ts";
import { runPass } from "../../shared/engine/index.ts";
import { handleTrigger } from "../../shared/host/dispatch.ts";
import { kinds } from "../../shared/index.ts";
import { silentLogger } from "../../shared/log.ts";
import { printedAccounts, printedRuntime } from "./accounts.ts";

export const OLM = "operators.coreos.com";
const on = withSettings(off, { createRbac: true });

export function stateOf({ status }): string {
  return `${status?.phase} ${status?.reason}`;
}

export function historyOf({ status }): string[] {
  return status.conditions.map((entry) => stateOf({ status: entry }));
}

export function ownersOf({ metadata }): string[] {
  return (metadata.ownerReferences ?? []).map(({ name }) => name).sort();
}

/** Runs the function and its watcher. Creating RBAC is on, except in namespaces whose name starts with `off`. */
export function useOlm(k8s: TestCluster, prepare: () => Promise<unknown> = async () => {}) {
  const fnIn = (namespace = "") => (namespace.startsWith("off") ? off : on);
  const braked = new Set<string>();
  const busy = new Map<string, number>();
  const lookedAt = new Set<string>();
  let watcher: Watcher;
  const start = async () => {
    lookedAt.clear();
    watcher = startWatcher({
      client: (await printedAccounts(k8s, on)).watcher.client,
      functions: [on],
      async deliver(trigger) {
        const { namespace = "", hints } = trigger.data;
        if (hints?.loop) braked.add(namespace);
        busy.set(namespace, (busy.get(namespace) ?? 0) + 1);
        try {
          const reply = await handleTrigger([fnIn(namespace)], trigger, await printedRuntime(k8s, fnIn(namespace)));
          const settled = hints?.sweep?.filter((_, index) => reply.data.swept?.[index]) ?? [];
          for (const { uid } of [trigger.data, ...settled]) lookedAt.add(uid);
          return reply;
        } finally {
          busy.set(namespace, busy.get(namespace) - 1);
        }
      },
      log: silentLogger,
    });
    await watcher.ready;
  };
  beforeAll(() => prepare().then(start));
  afterAll(() => watcher?.stop());
  const pass = async ({ metadata: { namespace, name } }, client?) =>
    runPass(fnIn(namespace), { namespace, name }, await printedRuntime(k8s, fnIn(namespace), client));

  return {
    pass,
    /** The namespaces in which the watcher saw a loop. */
    braked,
    /** The uids of those that have had a pass since the watcher started, or that a sweep has found settled. */
    lookedAt,
    idle: () => until("the watcher to be idle", () => watcher.isIdle()),
    restart: () => watcher.stop().then(start),
    reaches: (csv, state: string) => k8s.waitFor(csv, (live) => stateOf(live) === state),
    group: (namespace: string, spec = {}, name = "group") =>
      k8s.create({ apiVersion: `${OLM}/v1`, kind: "OperatorGroup", metadata: { namespace, name }, spec }),

    /** `Kind namespace` for each piece of RBAC that is labelled as the CSV's, with its own namespace as `home`. */
    async rbacOf({ metadata: { name, namespace } }): Promise<string[]> {
      const selector = { matchLabels: { "olm.owner": name, "olm.owner.namespace": namespace } };
      const all = [kinds.ClusterRole, kinds.ClusterRoleBinding, kinds.Role, kinds.RoleBinding];
      const objects = (await Promise.all(all.map((kind) => k8s.client.list(kind, { selector })))).flat();
      const place = (metadata) => (metadata.namespace === namespace ? "home" : (metadata.namespace ?? ""));
      return objects.map(({ kind, metadata }) => `${kind} ${place(metadata)}`.trim()).sort();
    },

    /** The admission configurations of a namespace's CSVs, the validating ones first. */
    async configurationsIn(namespace: string) {
      const selector = { matchLabels: { "olm.owner.namespace": namespace } };
      const both = [kinds.ValidatingWebhookConfiguration, kinds.MutatingWebhookConfiguration];
      return (await Promise.all(both.map((kind) => k8s.client.list(kind, { selector })))).flat();
    },

    /** The write requests of two more passes, once a pass has had nothing to do. */
    async writesAtRest(csv): Promise<string[]> {
      const { namespace } = csv.metadata;
      await until("a pass without writes", async () => (await pass(csv)).data.writes?.length === 0);
      await until("the passes under way to end", () => !busy.get(namespace));
      const since = await mark(k8s.plane);
      const planned = [await pass(csv), await pass(csv)].flatMap(({ data }) => data.writes.map(({ target }) => target));
      return [...planned, ...(await writes(k8s.plane, { since, namespace })).map(describeRequest)];
    },
  };
}
