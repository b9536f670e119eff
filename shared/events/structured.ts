import { CloudEvent } from "cloudevents";
import type { JsonObject } from "../json.ts";
import { attributesOf } from "./codec.ts";
import type { Reply, Trigger } from "./protocol.ts";

/** The event in structured mode, as people save and read it. */
export function structuredEvent(envelope: Trigger | Reply): JsonObject {
  const attributes = { ...attributesOf(envelope), datacontenttype: "application/json", data: envelope.data };
  const { specversion, id, source, type, data, ...others } = JSON.parse(new CloudEvent(attributes, false).toString());
  return { specversion, id, source, type, ...others, data };
}
