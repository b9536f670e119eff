// Progress is what a teardown has to remember because the objects in the cluster do not show it.
import { z } from "zod";
import { objectRefSchema } from "../events/protocol.ts";
import { recordKey } from "./keys.ts";
import { type Annotated, unseal } from "./seal.ts";

const progressSchema = z.object({
  waiting: z.object({ stage: z.string(), since: z.string() }).optional(),
  /** The blockers that wait for another teardown in turn. Other teardowns follow them to find cycles. */
  via: z.array(objectRefSchema).optional(),
  /** The cleanups that have succeeded. */
  done: z.array(z.string()).optional(),
  /** This is an orphan deletion. It is recorded before the marks that show it are removed. */
  orphaned: z.literal(true).optional(),
  /** The uid of a child that was made just as the deletion began. */
  late: z.string().optional(),
});

export type Progress = z.infer<typeof progressSchema>;

export function progressOf(parent: Annotated, functionName: string): Progress {
  return unseal(parent, recordKey("teardown", functionName), progressSchema) ?? {};
}
