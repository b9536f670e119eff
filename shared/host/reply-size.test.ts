import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeEvent } from "../events/index.ts";
import { EventType, type ReplyData, replyDataSchema, type Wake } from "../events/protocol.ts";
import { fitReplyData } from "./reply-size.ts";

const ref = { apiVersion: "example.dev/v1", kind: "Queue", namespace: "shop", name: "orders" };
const many = <T>(length: number, make: (index: number) => T) => Array.from({ length }, (_, index) => make(index));
const names = (length: number) => many(length, (index) => `a-rather-long-name-${index}`);

function covers(wider: Wake, wake: Wake) {
  const whole = !wider.names && !wider.selector && (wider.namespace ?? wake.namespace) === wake.namespace;
  return wider === wake || (whole && wider.group === wake.group && wider.kind === wake.kind);
}

test("a small reply is left as it is", () => {
  const data = { ...ref, wakeOn: [{ group: "", kind: "Secret", namespace: "shop", names: names(100) }] };
  expect(fitReplyData(data)).toBe(data);
});

test("a long list of names widens to its kind in the namespace, and short lists stay exact", () => {
  const exact = { group: "", kind: "Secret", namespace: "shop", names: ["token"] };
  const wakeOn = [exact, { group: "", kind: "Pod", namespace: "shop", names: names(5000) }];
  expect(fitReplyData({ ...ref, wakeOn }).wakeOn).toEqual([exact, { group: "", kind: "Pod", namespace: "shop" }]);
});

test("detail for people is given up before any wake is widened", () => {
  const wakeOn = [{ group: "", kind: "Pod", namespace: "shop", names: names(50) }];
  const fitted = fitReplyData({ ...ref, wakeOn, blockers: names(5000).map((name) => ({ ...ref, name })) });
  expect(fitted.wakeOn).toEqual(wakeOn);
  expect(fitted.blockers).toHaveLength(10);
});

test("an object with too many kinds to list is polled instead", () => {
  const wakeOn = many(5000, (index) => ({ group: "example.dev", kind: `Kind${index}` }));
  expect(fitReplyData({ ...ref, wakeOn })).toEqual({ ...ref, requeueAfterSeconds: 30 });
});

test("any reply ends under 64 KiB, stays valid and loses no wake", () => {
  const size = fc.constantFrom(0, 1, 30, 400, 1500);
  const property = fc.property(size, size, size, size, size, (text, blockers, writes, namespaces, perWake) => {
    const data: ReplyData = {
      ...ref,
      reason: "€".repeat(text * 50),
      message: "\u0001".repeat(text * 50),
      blockers: names(blockers).map((name) => ({ ...ref, name, finalizers: names(30) })),
      writes: names(writes).map((name) => ({ verb: "update", target: name.repeat(20), fields: names(30), why: name })),
      wakeOn: names(namespaces).map((namespace, index) => ({
        group: "",
        kind: `Kind${index % 3}`,
        namespace,
        names: names(index < 3 ? perWake : 1),
      })),
    };
    const fitted = fitReplyData(data);
    const inreplyto = "€".repeat(1024);
    const { headers, body } = encodeEvent({
      id: "1",
      source: "/",
      type: EventType.teardownWaiting,
      inreplyto,
      data: fitted,
    });
    expect(Buffer.byteLength(JSON.stringify(headers) + body)).toBeLessThan(64 * 1024);
    expect(replyDataSchema.safeParse(fitted).success).toBe(true);
    expect(data.wakeOn?.filter((wake) => !fitted.wakeOn?.some((wider) => covers(wider, wake)))).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});
