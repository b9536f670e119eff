import type { ObjectRef } from "../kube/objects.ts";
import type { Marker } from "../stored/index.ts";
import { truncate } from "../text.ts";
import type { Runtime } from "./pass.ts";
import { timestamp } from "./writes.ts";

/** Records a Kubernetes Event. That may fail, as it does in a terminating namespace, and nothing depends on it. */
export async function notify(
  { writer, log }: Runtime,
  marker: Marker,
  about: ObjectRef,
  { warning, reason, message }: { warning: boolean; reason: string; message: string },
): Promise<void> {
  const time = timestamp(new Date());
  const event = {
    apiVersion: "v1",
    kind: "Event",
    metadata: { generateName: `${marker.function}-`, namespace: about.namespace ?? "default" },
    involvedObject: about,
    type: warning ? "Warning" : "Normal",
    reason,
    message: truncate(message, 1000),
    source: { component: `unmoor/${marker.function}` },
    firstTimestamp: time,
    lastTimestamp: time,
    count: 1,
  };
  await writer?.create(event).catch((error: unknown) => log.debug("could not record an Event", { reason, error }));
}
