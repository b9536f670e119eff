import type { ReplyData, Wake } from "../events/protocol.ts";
import { canonicalJson } from "../json.ts";
import { truncate } from "../text.ts";

/** Brokers need only pass 64 KiB. The rest is for the attributes, which may hold a percent-encoded id. */
const MAX_DATA_BYTES = 52 * 1024;
const POLL_SECONDS = 30;

/** These are tried in order. The first drop detail for people, and later ones cost extra passes. None loses a wake. */
const REDUCTIONS: ((data: ReplyData) => ReplyData)[] = [
  (data) => ({
    ...data,
    reason: data.reason && truncate(data.reason, 128),
    message: data.message && truncate(data.message, 2000),
    blockers: data.blockers
      ?.slice(0, 10)
      .map((blocker) => ({ ...blocker, finalizers: blocker.finalizers?.slice(0, 5) })),
    writes: data.writes?.map(({ why: _why, ...write }) => ({
      ...write,
      target: truncate(write.target, 400),
      fields: write.fields?.slice(0, 3).map((field) => truncate(field, 200)),
    })),
  }),
  (data) => ({ ...data, writes: data.writes?.slice(0, 100) }),
  (data) => widen(data, (wake) => ((wake.names?.length ?? 0) > 20 ? wholeKind(wake) : wake)),
  (data) => ({ ...data, writes: data.writes?.slice(0, 10) }),
  (data) => widen(data, wholeKind),
  (data) => widen(data, ({ group, kind }) => ({ group, kind })),
  (data) => ({ ...data, writes: undefined, blockers: undefined }),
  // Even the kinds are too many to list, so the object is polled.
  (data) => ({
    ...data,
    wakeOn: undefined,
    requeueAfterSeconds: Math.min(data.requeueAfterSeconds ?? POLL_SECONDS, POLL_SECONDS),
  }),
];

/** Reduces a reply's data no further than it takes for the event to stay under 64 KiB. */
export function fitReplyData(data: ReplyData): ReplyData {
  let fitted = data;
  for (const reduce of REDUCTIONS) {
    if (Buffer.byteLength(JSON.stringify(fitted)) <= MAX_DATA_BYTES) break;
    fitted = reduce(fitted);
  }
  return fitted;
}

function wholeKind({ group, kind, namespace }: Wake): Wake {
  return { group, kind, namespace };
}

function widen(data: ReplyData, wider: (wake: Wake) => Wake): ReplyData {
  if (!data.wakeOn) return data;
  const distinct = new Map(data.wakeOn.map(wider).map((wake) => [canonicalJson(wake), wake]));
  return { ...data, wakeOn: [...distinct.values()] };
}
