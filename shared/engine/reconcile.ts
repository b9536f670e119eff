import { EventType } from "../events/protocol.ts";
import { digest } from "../json.ts";
import { type KubeObject, objectKey, refTo } from "../kube/objects.ts";
import type { Entry } from "../stored/index.ts";
import { entryFor, isChildOf, isWitness } from "../stored/index.ts";
import { applyActions } from "./actions.ts";
import { ask, observation } from "./ask.ts";
import { applyChildren, observeChildren, prune } from "./children.ts";
import { summary } from "./conditions.ts";
import { applyGuards, findGuards, guardEntry, mayLackGuards } from "./guards.ts";
import type { View } from "./parent.ts";
import type { Pass, Verdict } from "./pass.ts";
import type { Fingerprints } from "./plan-child.ts";
import { type Problem, problemFrom, Reason } from "./problem.ts";
import { loadInventory } from "./rebuild.ts";
import { rememberChildren } from "./recall.ts";
import { record } from "./record.ts";
import { releaseUndeclared } from "./release.ts";
import { writeReport } from "./report.ts";
import { describeTeardown, withoutIdleMembers } from "./stages.ts";
import { resolveChildren } from "./wanted.ts";
import { ensureWitness, needsWitness } from "./witness.ts";

/** A pass over a live object with a valid spec. A paused one gets its finalizer, and keeps the guards that it has. */
export async function reconcile(pass: Pass, view: View, paused?: string, warnings?: string[]): Promise<Verdict> {
  const known = await loadInventory(pass);
  const { stages, needed } = await describeTeardown(pass, view, known.guarded);
  const plan = { needed, stages: await withoutIdleMembers(pass, stages) };
  const seen: KubeObject[] = [];
  await releaseUndeclared(pass, known);
  let witness = needsWitness(pass, plan.stages, []) ? await ensureWitness(pass, known) : undefined;
  const before = [...known.children, ...(witness ? [entryFor(witness)] : [])];
  const outcome = paused ? {} : await ask(pass, view, seen, () => record(pass, plan, before, known.guarded));

  const { wanted, problems } = await resolveChildren(pass, plan.stages, outcome.children ?? []);
  for (const { manifest } of wanted) pass.journal.secrets.note(manifest);
  if ("error" in outcome && outcome.error !== undefined) problems.unshift(problemFrom(outcome.error));
  const expected = { ...known, children: [...known.children, ...(outcome.inherited ?? []).map(entryFor)] };
  const live = await observeChildren(pass, expected, wanted);
  const guards = paused ? [] : await findGuards(pass, plan);

  const entries = (): Entry[] => [
    ...[...live.values()].filter((child) => isChildOf(child, pass.marker)).map(entryFor),
    ...wanted.map(({ manifest }) => entryFor(manifest)),
  ];
  if (!witness && needsWitness(pass, plan.stages, entries())) witness = await ensureWitness(pass, known);
  if (witness) live.set(objectKey(refTo(witness)), witness);
  await record(pass, plan, entries(), [...known.guarded, ...guards.map(guardEntry)]);
  // Then nothing can drop out of what was just recorded.
  const fromNothing = live.size === 0 && known.guarded.length === 0;
  const failures = await applyChildren(pass, wanted, live, fingerprints(pass, view, seen));
  problems.push(...failures);
  if (!paused) {
    await applyGuards(pass, guards, known.guarded, live);
    await applyActions(pass, outcome.actions);
    const spares = (child: KubeObject): boolean =>
      isWitness(refTo(child), pass.marker)
        ? needsWitness(pass, plan.stages, entries())
        : !outcome.children || Boolean(outcome.keep?.(structuredClone(child)));
    // The new children may depend on the old ones until every one of them is in place.
    if (problems.length === 0) await prune(pass, live, wanted, spares);
    if (!fromNothing) await record(pass, plan, entries(), guards.map(guardEntry));
  }

  const answered = !paused && Object.keys(outcome).some((key) => key !== "error");
  const unsupported = outcome.unsupported ?? (answered || (!paused && problems.length === 0) ? [] : undefined);
  const report = { unsupported, warnings, problems, paused, reconciled: !paused };
  await writeReport(pass, { ...observation(pass, outcome, live, failures), ...report });
  rememberChildren(
    pass,
    [...live.values()].map((child) => pass.latest(child)),
  );
  return verdict(problems, mayLackGuards(pass, plan) ? 0 : outcome.requeueAfterSeconds);
}

function fingerprints(pass: Pass, { stored }: View, seen: KubeObject[]): Fingerprints {
  const { generation, labels, annotations } = stored.metadata;
  const of = (objects: KubeObject[], status?: unknown): string =>
    digest(
      [generation, labels, annotations, status, objects.map(({ metadata }) => metadata.resourceVersion).sort()],
      8,
    );
  const foreign = seen.filter((object) => !isChildOf(object, pass.marker));
  // A function may step by its own status. The engine's part of that is no input, or the report would lift the brake.
  return {
    all: of(seen, { ...stored.status, conditions: undefined, observedGeneration: undefined }),
    foreign: of(foreign),
  };
}

function verdict(problems: Problem[], requeue: number | undefined): Verdict {
  const requeueAfterSeconds = Number.isFinite(requeue) ? Math.max(Number(requeue), 0) : undefined;
  if (problems.length === 0) return { type: EventType.reconcileCompleted, requeueAfterSeconds };
  // A child's deletion wakes the parent, so waiting for that is no failure.
  const failed = problems.some(({ reason }) => reason !== Reason.childTerminating);
  const type = failed ? EventType.reconcileFailed : EventType.reconcileCompleted;
  return { type, ...summary(problems), requeueAfterSeconds };
}
