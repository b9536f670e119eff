import fc from "fast-check";
import { expect, test } from "vitest";
import { matchesWake, WakeIndex } from "./wake-index.ts";

test.each([
  [{}, true],
  [{ kind: "ConfigMap" }, false],
  [{ namespace: "other" }, false],
  [{ namespace: undefined }, true],
  [{ names: [] }, false],
  [{ names: ["key"] }, true],
  [{ names: ["key"], selector: { matchLabels: { app: "db" } } }, true],
  [{ names: ["else"], selector: { matchLabels: { app: "web" } } }, true],
  [{ names: ["else"], selector: { matchLabels: { app: "db" } } }, false],
])("a wake with %j matches a Secret labelled app=web: %s", (wake, expected) => {
  const change = { kind: "Secret", namespace: "shop", name: "key", labels: { app: "web" } };
  expect(matchesWake({ group: "", kind: "Secret", namespace: "shop", ...wake }, change)).toBe(expected);
});

test("the index finds exactly the owners that a scan of their latest wakes finds", () => {
  const word = fc.constantFrom("a", "b", "cc");
  const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
  const labels = fc.dictionary(word, word, { maxKeys: 2 });
  const operator = fc.constantFrom("In", "NotIn", "Exists", "DoesNotExist");
  const expressions = fc.array(fc.record({ key: word, operator, values: fc.array(word) }), { maxLength: 2 });
  const selector = fc.record({ matchLabels: maybe(labels), matchExpressions: maybe(expressions) });
  const place = { kind: fc.constantFrom("Pod", "Secret"), namespace: maybe(word) };
  const wake = fc.record({ ...place, group: fc.constant(""), names: maybe(fc.array(word)), selector: maybe(selector) });
  const updates = fc.array(fc.tuple(fc.nat(5), fc.array(wake, { maxLength: 3 })));
  fc.assert(
    fc.property(updates, fc.record({ ...place, name: word, labels }), (sets, change) => {
      const index = new WakeIndex();
      for (const [owner, wakes] of sets) index.set(owner, wakes);
      const scanned = [...new Map(sets)].filter(([, wakes]) => wakes.some((one) => matchesWake(one, change)));
      expect(index.wokenBy(change).sort()).toEqual(scanned.map(([owner]) => owner).sort());
    }),
    { seed: 3, numRuns: 1000 },
  );
});
