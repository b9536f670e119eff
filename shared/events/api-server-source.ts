import { z } from "zod";
import { type Envelope, objectRefSchema } from "./protocol.ts";

/** What Knative's ApiServerSource sends. */
export const API_SERVER_EVENT_TYPES = ["ref", "resource"].flatMap((mode) =>
  ["add", "update", "delete"].map((verb) => `dev.knative.apiserver.${mode}.${verb}`),
);

export function carriesWholeObject(type: string | undefined): boolean {
  return type?.startsWith("dev.knative.apiserver.resource.") ?? false;
}

/** Others' labels and annotations are dropped unread: an annotation can hold a Secret's values. */
const ourKeys = z
  .record(z.string(), z.unknown())
  .nullish()
  .transform((all) => {
    const ours = Object.entries(all ?? {}).filter(([key]) => key.startsWith("unmoor.dev/"));
    return Object.fromEntries(ours.map(([key, value]) => [key, String(value)]));
  });

const { apiVersion, kind, namespace, name, uid } = objectRefSchema.shape;
const ownerSchema = z.object({ apiVersion, kind, name });

export const resourceModeSchema = z
  .object({
    apiVersion,
    kind,
    metadata: z.object({
      namespace,
      name,
      uid,
      labels: ourKeys,
      annotations: ourKeys,
      // These are checked one by one below, so that a malformed reference does not hide the valid ones.
      ownerReferences: z.array(z.unknown()).nullish(),
    }),
  })
  .transform(({ metadata: { labels, annotations, ownerReferences, ...identity }, ...type }) => ({
    object: { ...type, ...identity },
    marks: { labels, annotations },
    owners: (ownerReferences ?? []).flatMap((owner) => ownerSchema.safeParse(owner).data ?? []),
  }));

export type ApiServerEvent = Envelope<string, ApiServerEventData>;

/** Of the object in such an event, only its identity, our labels and annotations, and its owners are kept. */
export type ApiServerEventData = z.output<typeof resourceModeSchema>;

export const referenceModeSchema = objectRefSchema.transform(
  (object): ApiServerEventData => ({ object, marks: { labels: {}, annotations: {} }, owners: [] }),
);
