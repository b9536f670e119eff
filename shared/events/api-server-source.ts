import { z } from "zod";
import { objectRefSchema } from "./protocol.ts";

/** What Knative's ApiServerSource sends. */
export const NOTICE_TYPES = ["ref", "resource"].flatMap((mode) =>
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

export const noticeOfObjectSchema = z
  .object({
    apiVersion,
    kind,
    metadata: z.object({
      namespace,
      name,
      uid,
      labels: ourKeys,
      annotations: ourKeys,
      // The API server checks these loosely, and one that names nothing must not hide the others.
      ownerReferences: z.array(z.unknown()).nullish(),
    }),
  })
  .transform(({ metadata: { labels, annotations, ownerReferences, ...identity }, ...type }) => ({
    object: { ...type, ...identity },
    marks: { labels, annotations },
    owners: (ownerReferences ?? []).flatMap((owner) => ownerSchema.safeParse(owner).data ?? []),
  }));

/** All that is kept of such an event's data. */
export type NoticeData = z.output<typeof noticeOfObjectSchema>;

export const noticeOfRefSchema = objectRefSchema.transform(
  (object): NoticeData => ({ object, marks: { labels: {}, annotations: {} }, owners: [] }),
);
