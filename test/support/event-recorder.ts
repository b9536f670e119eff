/** An instrument for a watcher, which adds each event to `events` as it is sent, and then its reply. */
export function recordInto(events) {
  return {
    async delivery(trigger, send) {
      events.push(trigger);
      const reply = await send(trigger);
      events.push(reply);
      return reply;
    },
    async close() {},
  };
}
