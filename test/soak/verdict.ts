import { type ExpectedStage, findDisorder, nameOf } from "../../infra/check/order.ts";
import type { Sandbox } from "../../infra/check/sandbox.ts";
import { kinds } from "../../shared/definition/kinds.ts";
import { isDeleting, type KubeObject, refTo } from "../../shared/kube/objects.ts";
import { HOLD_LABEL, isUnmoorKey } from "../../shared/stored/index.ts";
import type { Ledger } from "./ledger.ts";
import { type Depot, MOST_SHELVES, patiently } from "./users.ts";

export const FAULTS = ["order violation", "leak", "foreign object touched", "data lost", "stuck"] as const;
export interface Finding {
  fault: (typeof FAULTS)[number];
  message: string;
}

const DEPOT = { group: "soak.unmoor.dev", kind: "Depot" };
export const KINDS = [
  DEPOT,
  kinds.Deployment,
  kinds.Pod,
  kinds.ConfigMap,
  kinds.Secret,
  kinds.ClusterRole,
  kinds.Namespace,
];

/** What is wrong with the cluster as it is now. */
export async function judge(sandbox: Sandbox, ledger: Ledger, depots: Depot[]): Promise<Finding[]> {
  const all = (await Promise.all(KINDS.map((kind) => patiently(() => sandbox.plane.client.list(kind))))).flat();
  return depots.flatMap((depot) => {
    const objects = all.filter(({ metadata }) => (metadata.namespace ?? metadata.name) === depot.namespace);
    const account = ledger.accounts.get(depot.namespace);
    const findings = [
      ...judgeForeign(sandbox, depot, objects),
      ...(depot.deletion ? judgeDeleted(sandbox, depot, objects, account) : judgeLive(depot, objects)),
    ];
    const label = `${depot.namespace} (${depot.deletion ? `${depot.deletion.mode} deletion` : "live"})`;
    return findings.map(([fault, message]) => ({ fault, message: `${label}: ${message}` }));
  });
}

type Found = Generator<[Finding["fault"], string]>;

const describe = (object: KubeObject) => nameOf(refTo(object));

function* judgeForeign({ history }: Sandbox, { foreign, deletion }: Depot, objects: KubeObject[]): Found {
  for (const object of foreign) {
    const { uid, resourceVersion } = object.metadata;
    const untouched =
      deletion?.mode === "namespace"
        ? !Object.keys(history.of(uid)?.metadata.labels ?? {}).some(isUnmoorKey)
        : objects.some(({ metadata }) => metadata.uid === uid && metadata.resourceVersion === resourceVersion);
    if (!untouched) yield ["foreign object touched", describe(object)];
  }
}

function* judgeLive({ spec, foreign, namespace }: Depot, objects: KubeObject[]): Found {
  const ours = objects.filter(({ metadata }) => !foreign.some((each) => each.metadata.uid === metadata.uid));
  const blocked = spec.shelves === MOST_SHELVES && foreign.some(({ metadata }) => metadata.name.startsWith("shelf-"));
  const shelves = Array.from({ length: spec.shelves - Number(blocked) }, (_, index) => `ConfigMap shelf-${index + 1}`);
  const wanted = [
    "Depot main",
    "Deployment web",
    "Secret record",
    ...shelves,
    ...(spec.audited ? [`ClusterRole ${namespace}`] : []),
  ];
  for (const name of wanted) {
    const object = ours.find((each) => describe(each) === name && !isDeleting(each));
    const note = { Depot: object?.status?.note, ConfigMap: object?.data?.note };
    if (!object) yield ["stuck", `${name} is missing`];
    else if (object.kind in note && note[object.kind] !== spec.note) yield ["stuck", `${name} is out of date`];
  }
  // Nothing is pruned while a child's name is taken.
  const extra = blocked
    ? []
    : ours.map(describe).filter((name) => /shelf-|^ClusterRole/.test(name) && !wanted.includes(name));
  for (const name of extra) yield ["leak", `${name} is no longer wanted`];
}

function* judgeDeleted({ history }: Sandbox, depot: Depot, objects: KubeObject[], account?: string): Found {
  const { mode, guarded, known, present } = depot.deletion;
  const stuck =
    objects.find((object) => object.kind === "Depot") ??
    (mode === "namespace" && objects.find(({ kind }) => kind === "Namespace"));
  if (stuck) return yield ["stuck", `${describe(stuck)} is still there: ${JSON.stringify(stuck.status?.conditions)}`];
  for (const object of objects) {
    const { labels = {}, finalizers = [], name } = object.metadata;
    const tied = [...Object.keys(labels), ...finalizers].some(
      (key) => key === HOLD_LABEL || key.endsWith(depot.ref.uid),
    );
    const doomed = mode !== "orphan" && (object.kind === "Pod" || (guarded && name === "record"));
    if (tied || doomed) yield ["leak", describe(object)];
  }
  const foreign = depot.foreign.map(({ metadata }) => metadata.uid);
  const members = (pattern: RegExp) =>
    present.map(({ ref }) => ref).filter((ref) => pattern.test(nameOf(ref)) && !foreign.includes(ref.uid));
  if (mode === "orphan") {
    if (!guarded || !known) return;
    // The further shelves may have been pruned for an edit just before.
    for (const ref of members(/^(Deployment web|ConfigMap shelf-1|Secret record)$/)) {
      if (!objects.some(({ metadata }) => metadata.uid === ref.uid)) yield ["data lost", nameOf(ref)];
    }
    if (account !== "open") yield ["data lost", `the account is ${account}`];
    return;
  }
  if (account === "open" || (guarded && account !== "closed")) yield ["leak", `the account is ${account}`];
  const stages: ExpectedStage[] = [
    {
      name: "web",
      members: members(/^Deployment/).map((ref) => ({ ref, deletes: true, pods: known ? members(/^Pod/) : [] })),
    },
    { name: "shelves", members: members(/^ConfigMap shelf-/).map((ref) => ({ ref, deletes: ref.name === "shelf-1" })) },
    { name: "records", members: members(/^Secret record$/).map((ref) => ({ ref, deletes: guarded })) },
  ];
  const disorder = findDisorder(stages, ({ uid }) => history.of(uid), { withPods: mode !== "namespace" });
  if (disorder) yield ["order violation", disorder];
}
