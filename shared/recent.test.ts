import { expect, onTestFinished, test, vi } from "vitest";
import { Recent } from "./recent.ts";

test("entries go when they are taken, outnumbered or old", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const recent = new Recent(1_000, 3);
  for (const key of "abcd") recent.set(key, key);
  expect([..."abb"].map((key) => recent.take(key))).toEqual([undefined, "b", undefined]);
  vi.advanceTimersByTime(1_000);
  recent.set("e", "e");
  expect([..."cde"].map((key) => recent.take(key))).toEqual([undefined, undefined, "e"]);
});
