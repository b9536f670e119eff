import { expect, test, vi } from "vitest";
import { NOW } from "./api-server.ts";
import { DEEP, QUICK } from "./bounds.ts";
import { knownCaseOf } from "./known.ts";
import { Scheduler, UNDISTURBED } from "./scheduler.ts";
import { search } from "./search.ts";
import { SUBJECTS } from "./subjects.ts";
import { describeViolation } from "./trace.ts";

const isDeep = process.env.UNMOOR_EXPLORE === "deep";

vi.useFakeTimers({ now: new Date(NOW), toFake: ["Date"] });
vi.setConfig({ testTimeout: isDeep ? 3_600_000 : 300_000 });

for (const { subject: name, only, known = [], ...limits } of isDeep ? DEEP : QUICK) {
  const bound = { ...UNDISTURBED, ...limits };
  const title = [name, ...Object.entries(bound).map((limit) => limit.join(" ")), ...(only ?? [])].join(", ");

  test(`the rules hold in every state: ${title}`, async ({ annotate }) => {
    const scheduler = new Scheduler(SUBJECTS[name], only);
    const counts = {};
    const knownCases = new Set();
    const traces = new Map();
    for await (const violation of search(scheduler, SUBJECTS[name].order, bound, counts)) {
      const knownCase = knownCaseOf(violation);
      if (knownCase) knownCases.add(knownCase);
      else if (!traces.has(violation.text)) traces.set(violation.text, describeViolation(violation));
    }
    await annotate(`${counts.states} states, of which ${counts.ends} are ends; ${scheduler.runs} runs of the engine`);
    if (traces.size > 0) expect.fail([...traces.values()].join("\n\n"));
    expect(counts.ends).toBeGreaterThan(0);
    expect([...knownCases]).toEqual(expect.arrayContaining(known));
  });
}
