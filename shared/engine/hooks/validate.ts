import { z } from "zod";
import type { FunctionDefinition, Validation } from "../../definition/function.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { messageOf } from "../../text.ts";
import { viewOf } from "./view.ts";

const messages = z.array(z.string().min(1)).default([]);
const answer = z.strictObject({ errors: messages, warnings: messages }).prefault({});

/** The schema's verdict and then the hook's, the same for the engine and the webhook. It throws if the hook does. */
export function validate(fn: FunctionDefinition, object: KubeObject, old?: KubeObject): Required<Validation> {
  const { stored, invalid } = viewOf(fn, object);
  if (invalid) return { errors: [invalid], warnings: [] };
  const { rawSpec: _, ...parent } = stored;
  try {
    const given: unknown = fn.validate?.(parent, { old: old && viewOf(fn, old).stored, settings: fn.configured });
    if (given instanceof Promise) {
      given.catch(() => {});
      throw new Error("it must not be async");
    }
    const { data } = answer.safeParse(given);
    if (!data) throw new Error("it must return nothing, or { errors, warnings } with lists of messages");
    return data;
  } catch (cause) {
    throw new Error(`validate failed: ${messageOf(cause)}`, { cause });
  }
}
