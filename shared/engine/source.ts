import { derivedFinalizer, derivedName, type SourceStatus } from "../definition/derive.ts";
import type { FunctionDefinition } from "../definition/function.ts";
import { EventType, type Subscription } from "../events/protocol.ts";
import { digest } from "../json.ts";
import { hasStatus, KindNotServedError } from "../kube/errors.ts";
import { describeRef, isDeleting, type KindRef, type KubeObject, kindKey, refTo } from "../kube/objects.ts";
import type { LabelSelector } from "../kube/selector.ts";
import { annotatedConditions, carries, isSelected } from "../stored/index.ts";
import { messageOf, summarize } from "../text.ts";
import { summary } from "./conditions.ts";
import { bare, deriveFunction, statusOfSource } from "./derive.ts";
import { reportFailure } from "./lifecycle.ts";
import type { Pass, Verdict } from "./pass.ts";
import { type Problem, Reason } from "./problem.ts";
import { writeReport } from "./report.ts";
import { describeRight, missingAmong, requirementsOf } from "./rights.ts";
import { wayOut } from "./waiting.ts";

/** The watcher wakes a source as its objects are released. This is for when it cannot see them. */
const POLL_S = 10;
const MOST_NAMED = 5;

/** A pass over an object that defines a function. Even one that fails tells the watcher what to watch. */
export async function tendSource(pass: Pass): Promise<Verdict> {
  const { observed } = pass;
  const before = statusOfSource(observed);
  const derived = isDeleting(observed)
    ? undefined
    : await deriveFunction(pass.fn, observed).catch((error: unknown) => messageOf(error));
  const fn = typeof derived === "object" ? derived : undefined;
  const former = (before.targetKinds ?? []).filter((kind) => !fn || kindKey(kind) !== kindKey(bare(fn.resource)));
  const subscription: Subscription = {
    revision: digest([observed.metadata.uid, observed.metadata.generation, isDeleting(observed)]),
    targets: [...(fn ? [{ ...bare(fn.resource), selector: fn.derived?.selector }] : []), ...former],
    kinds: fn ? declaredBy(fn) : (before.memberKinds ?? []),
  };
  const work = fn
    ? report(pass, fn, before, former)
    : typeof derived === "string"
      ? reportInvalid(pass, derived)
      : awaitRelease(pass, before, former);
  return { ...(await work.catch((error: unknown) => reportFailure(pass, error))), subscription };
}

async function reportInvalid(pass: Pass, fault: string): Promise<Verdict> {
  const message = `${fault}. Until it is corrected, what it protects stays protected and no teardown of its goes on`;
  const problems = [{ reason: Reason.invalidSpec, message }];
  await writeReport(pass, { problems });
  return { type: EventType.reconcileFailed, ...summary(problems) };
}

async function report(pass: Pass, fn: FunctionDefinition, before: SourceStatus, former: KindRef[]): Promise<Verdict> {
  const { reader, writer } = pass.runtime;
  await pass.writeMetadata({ finalizer: true }, "what it covers has to be released");
  const memberKinds = declaredBy(fn);
  // No object of them wakes the source, but a kind's coming and going does.
  for (const kind of [bare(fn.resource), ...memberKinds]) pass.observer.wake(kind, { names: [] });

  const selector = fn.derived?.selector;
  const listed = await list(pass, bare(fn.resource), selector).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
    return undefined;
  });
  const covered = (listed ?? []).filter(({ metadata }) => isSelected(metadata, selector));
  const troubles = covered.flatMap((object) => {
    const ready = annotatedConditions(object, fn.name).find(({ type }) => type === "Ready");
    return ready && ready.reason !== "Deleting" ? [{ object, message: ready.message ?? "" }] : [];
  });

  const { rights, unknownKinds, outOfScope } = await requirementsOf(fn, reader);
  const refused = !listed || troubles.some(({ message }) => message.includes("forbidden"));
  const rightsChecked = digest([pass.observed.metadata.generation, rights.map(describeRight).sort(), refused], 8);
  const doubtful = rights.filter(
    (right) => rightsChecked !== before.rightsChecked || before.missingRights?.includes(describeRight(right)),
  );
  const missingRights = writer ? await missingAmong(doubtful, writer) : (before.missingRights ?? []);

  const lingering = await unreleased(pass, former);
  const status: SourceStatus = {
    covered: listed && covered.length,
    protected: listed && covered.filter(({ metadata }) => metadata.finalizers?.includes(fn.finalizer)).length,
    unknownKinds: some(unknownKinds),
    missingRights: some(missingRights.sort()),
    failing: some(troubles.map(({ object }) => describeRef(refTo(object))).slice(0, MOST_NAMED)),
    overlaps: some(overlapsOf(pass, fn, covered)),
    targetKinds: [bare(fn.resource), ...lingering.map(({ kind }) => kind)],
    memberKinds,
    rightsChecked,
  };
  const problem = (reason: Problem["reason"], what: string, items: string[]): Problem[] =>
    items.length > 0 ? [{ reason, message: `${what} ${summarize(items)}` }] : [];
  const problems = [
    ...problem(Reason.missingRights, "unmoor may not", missingRights),
    ...problem(Reason.invalidSpec, "members must be in their target's namespace, which rules out", outOfScope),
    ...problem(Reason.kindNotServed, "the cluster does not serve", unknownKinds),
  ];
  await writeReport(pass, { status, problems, reconciled: true });
  const requeueAfterSeconds = lingering.length > 0 ? POLL_S : undefined;
  // Only a retry notices a right that has been granted.
  const type = missingRights.length > 0 ? EventType.reconcileFailed : EventType.reconcileCompleted;
  return { type, ...(problems.length > 0 && summary(problems)), requeueAfterSeconds };
}

async function awaitRelease(pass: Pass, before: SourceStatus, kinds: KindRef[]): Promise<Verdict> {
  const lingering = pass.hasFinalizer ? await unreleased(pass, kinds) : [];
  if (lingering.length === 0) {
    await pass.writeMetadata({ finalizer: false }, "everything is released");
    return { type: EventType.teardownCompleted };
  }
  const since = pass.observed.metadata.deletionTimestamp;
  const what = summarize(lingering.flatMap(({ names }) => names));
  const deleting = {
    reason: "WaitingForRelease",
    message: `it has been waiting since ${since} for the release of ${what}. ${wayOut(pass)}`,
  };
  await writeReport(pass, { deleting, status: { ...before, covered: 0 } });
  return { type: EventType.teardownWaiting, ...deleting, requeueAfterSeconds: POLL_S };
}

/** The kinds, with their objects, that still carry something of the derived function's. */
async function unreleased(pass: Pass, kinds: KindRef[]): Promise<{ kind: KindRef; names: string[] }[]> {
  const name = derivedName(pass.fn, pass.observed.metadata.name);
  const fn = { name, finalizer: derivedFinalizer(name) };
  const namesIn = async (kind: KindRef): Promise<string[]> => {
    try {
      const objects = (await list(pass, kind)).filter(({ metadata }) => carries(metadata, fn));
      return objects.map((object) => describeRef(refTo(object)));
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      // A kind that never could be listed has had nothing covered, and is not remembered as a reason to wait.
      const { targetKinds: [last] = [], protected: count } = statusOfSource(pass.observed);
      const unused = count === undefined && last && kindKey(last) === kindKey(kind);
      return unused ? [] : [`${kindKey(kind)}, which unmoor may not list`];
    }
  };
  const all = await Promise.all(kinds.map(async (kind) => ({ kind, names: await namesIn(kind) })));
  return all.filter(({ names }) => names.length > 0);
}

/** Not through the observer, which would have every change to any of them wake the source. */
async function list(pass: Pass, kind: KindRef, selector?: LabelSelector): Promise<KubeObject[]> {
  try {
    return await pass.runtime.reader.list(kind, { selector, metadataOnly: true });
  } catch (error) {
    if (!(error instanceof KindNotServedError)) throw error;
    await pass.observer.confirmNotServed();
    return [];
  }
}

function overlapsOf(pass: Pass, fn: FunctionDefinition, covered: KubeObject[]): string[] {
  const prefix = `unmoor.dev/${derivedName(pass.fn, "")}`;
  const finalizers = new Set(covered.flatMap(({ metadata }) => metadata.finalizers ?? []));
  const siblings = [...finalizers].filter((name) => name.startsWith(prefix) && name !== fn.finalizer);
  return siblings.map((name) => name.slice(prefix.length)).sort();
}

function declaredBy({ manages, reads }: FunctionDefinition): KindRef[] {
  return [...new Map([...manages, ...reads].map((kind) => [kindKey(kind), bare(kind)])).values()];
}

function some(items: string[]): string[] | undefined {
  return items.length > 0 ? items : undefined;
}
