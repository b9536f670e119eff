import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { EventType } from "../../../shared/events/protocol.ts";
import { DEFAULT_TIMING } from "../timing.ts";
import { Brake } from "./brake.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const reply = (data, type = EventType.reconcileCompleted) => ({ type, data: { kind: "Queue", name: "q", ...data } });
const write = (verb, digest, field = "spec.replicas", target = "Deployment web") =>
  reply({ writes: [{ verb, target, fields: [field], digest }] });

test.each([
  ["the same value", () => write("update", "x"), 100, 5, "spec.replicas"],
  ["the same value, rarely", () => write("update", "x"), 20_000],
  ["ever new values", (n) => write("update", `${n}`), 100, 20, "spec.replicas"],
  ["a child that keeps being deleted", () => write("create", "x"), 100, 5, "existence"],
  ["deletes of many objects", (n) => write("delete", undefined, "", `Pod p${n}`), 100],
  ["the same status", () => write("status", "x", "status.phase"), 100, 5, "status.phase"],
  ["status that progresses", (n) => write("status", `${n}`, "status.ready"), 100],
  ["progress in an annotation", (n) => write("patch", `${n}`, "metadata.annotations.unmoor.dev/conditions.q"), 100],
  ["a call on every pass", () => write("call"), 100],
  ["requeues without a pause", () => reply({ requeueAfterSeconds: 0 }), 10, 20, "requeueAfterSeconds"],
  ["polling", () => reply({ requeueAfterSeconds: 1 }), 1_000],
  ["one stage over and over", () => reply({ stage: "a" }, EventType.stageCompleted), 10, 5, "teardown stage a"],
  ["many stages", (n) => reply({ stage: `s${n}` }, EventType.stageCompleted), 10],
])("the brake judges %s", (_name, replyAt, gapMs, passes = undefined, field = undefined) => {
  const brake = new Brake(DEFAULT_TIMING);
  let pass = 0;
  while (!brake.loop && pass < 100) {
    brake.observe(replyAt(++pass));
    vi.advanceTimersByTime(gapMs);
  }
  expect([brake.loop && pass, brake.loop?.field]).toEqual([passes, field]);
});

test("delays double up to a minute while the write keeps coming", () => {
  const brake = new Brake(DEFAULT_TIMING);
  const seconds = Array.from({ length: 12 }, () => {
    brake.observe(write("update", "x"));
    return brake.delayMs / 1000;
  });
  expect(seconds).toEqual([0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 60, 60]);
});

test("neither a failed pass nor the pause of a slow opponent lifts the brake", () => {
  const brake = new Brake(DEFAULT_TIMING);
  for (let pass = 0; pass < 5; pass++) {
    vi.advanceTimersByTime(10_000);
    brake.observe(write("update", "x"));
  }
  vi.advanceTimersByTime(5_000);
  brake.observe(reply({}));
  expect(brake.probeMs).toBe(15_000);
  vi.advanceTimersByTime(15_000);
  brake.observe(reply({}, EventType.reconcileFailed));
  expect(brake.loop).toBeDefined();
  brake.observe(reply({}));
  expect(brake.loop).toBeUndefined();
});
