import { EventType, type Reply, type Trigger } from "../events/protocol.ts";

const MAX_HOPS = 64;

/**
 * Numbers a follow-up, and ends a chain that has grown too long. A broker's own limit starts again with every POST.
 * The last reply asks to come back, so that with a watcher a long teardown only pauses.
 */
export function countHop(trigger: Trigger, reply: Reply): Reply {
  if (reply.type !== EventType.stageCompleted) return reply;
  const hops = (trigger.hops ?? 0) + 1;
  if (hops <= MAX_HOPS) return { ...reply, hops };
  const message = `${MAX_HOPS} follow-ups came in a row, so the next stage waits for another event`;
  const data = { ...reply.data, reason: "TooManyFollowUps", message, requeueAfterSeconds: 1 };
  return { ...reply, type: EventType.teardownWaiting, data };
}
