// The search must be able to fail. Each row takes one safeguard out of the engine, and expects the violation.
import { afterEach, expect, test, vi } from "vitest";
import * as child from "../../shared/engine/converge/plan-child.ts";
import * as guards from "../../shared/engine/protect/plan-guards.ts";
import * as release from "../../shared/engine/release/plan.ts";
import * as model from "../../shared/engine/teardown/model.ts";
import { mergePatch } from "../../shared/json.ts";
import * as witness from "../../shared/stored/witness.ts";
import { readPage } from "../support/manual.ts";
import { NOW } from "./api-server.ts";
import { knownCaseOf } from "./known.ts";
import { Scheduler, UNDISTURBED } from "./scheduler.ts";
import { search } from "./search.ts";
import { SUBJECTS } from "./subjects.ts";
import { describeViolation } from "./trace.ts";

vi.useFakeTimers({ now: new Date(NOW), toFake: ["Date"] });
afterEach(() => vi.restoreAllMocks());

/** `mutant` is given the real planner and its arguments. */
function wrap(module, planner, mutant) {
  const real = module[planner];
  vi.spyOn(module, planner).mockImplementation((...args) => mutant(real, ...args));
}

const withoutHolds = () =>
  wrap(child, "planChild", (real, at, wanted, ...rest) => real(at, { ...wanted, hold: undefined }, ...rest));

/** `mutate` changes the engine, and `tamper` a request that it sends. `only` keeps the search to those actions. */
const ROWS = [
  {
    without: "holds on children",
    subject: "staged",
    only: ["foreground"],
    mutate: withoutHolds,
    finds: "data is deleted before web is gone",
  },
  {
    without: "the wait for a deleted member to go",
    subject: "staged",
    only: ["background"],
    mutate: () =>
      wrap(model, "teardownOf", (real, parts) =>
        real({ ...parts, related: parts.related.filter(({ metadata }) => !metadata.deletionTimestamp) }),
      ),
    finds: "data is deleted before web is gone",
  },
  {
    without: "the finalizer on an input",
    subject: "guarded",
    only: ["namespace"],
    mutate: () => wrap(guards, "planGuard", (real, at, guard, ...rest) => (guard.need ? [] : real(at, guard, ...rest))),
    finds: "deregister runs without its input",
  },
  {
    without: "the test for an orphan deletion",
    subject: "guarded",
    only: ["orphan"],
    mutate: () => wrap(witness, "isOrphanDeletion", () => false),
    finds: "deregister runs in an orphan deletion",
  },
  {
    without: "the release of orphans",
    subject: "staged",
    only: ["orphan"],
    mutate() {
      for (const planner of ["planOrphans", "planStrays"]) wrap(release, planner, () => []);
    },
    finds: "data keeps a mark",
  },
  {
    without: "the version that keeps a create from taking over",
    subject: "staged",
    only: ["namesake"],
    bound: { faults: 1 },
    tamper: ({ method, args: [first, ...rest] }) => ({
      method,
      args: [method === "apply" ? mergePatch(first, { metadata: { resourceVersion: null } }) : first, ...rest],
    }),
    finds: "a pass changes web, which is somebody else's",
  },
  {
    without: "the preconditions of a delete",
    subject: "staged",
    only: ["foreground", "namesake"],
    bound: { preemptions: 1, faults: 1 },
    tamper: ({ method, args }) => ({
      method,
      args: method === "delete" ? [{ ...args[0], uid: undefined }, { propagation: args[1].propagation }] : args,
    }),
    finds: "a pass removes web, which nobody has given up to it",
  },
];

async function firstViolation({ subject: name, only, bound, mutate, tamper, finds }) {
  mutate?.();
  const subject = { ...SUBJECTS[name], tamper };
  for await (const violation of search(new Scheduler(subject, only), subject.order, { ...UNDISTURBED, ...bound })) {
    if (violation.text === finds && !knownCaseOf(violation)) return violation;
  }
  return undefined;
}

for (const row of ROWS) {
  test(`without ${row.without}, the search finds that ${row.finds}`, async () => {
    expect(await firstViolation(row)).toBeDefined();
  });
}

test("a violation is printed with the shortest trace that the manual shows", async () => {
  const printed = describeViolation(await firstViolation(ROWS[0]));
  expect(readPage("docs/exploration.md")).toContain(`\n${printed}\n`);
});
