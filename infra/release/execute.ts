import { setTimeout as delay } from "node:timers/promises";
import { send } from "../../shared/engine/index.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { hasStatus, KindNotServedError } from "../../shared/kube/errors.ts";
import { describeRef, type KubeObject, refTo } from "../../shared/kube/objects.ts";
import { messageOf } from "../../shared/text.ts";
import type { Plan, Step } from "./plan.ts";

const MAX_ATTEMPTS = 10;

/** Takes the steps in order, and stops at the first that fails. */
export async function execute(client: KubeClient, { steps }: Plan): Promise<void> {
  for (const step of steps) {
    try {
      step.outcome = await take(client, step);
    } catch (cause) {
      step.outcome = "failed";
      throw new Error(`could not release ${describeRef(refTo(step.object))}: ${messageOf(cause)}`, { cause });
    }
  }
}

async function take(client: KubeClient, step: Step): Promise<Step["outcome"]> {
  let current: KubeObject | undefined = step.object;
  for (let attempt = 1; current; attempt++) {
    const write = step.write(current);
    try {
      if (write) await send(client, write);
      return "removed";
    } catch (error) {
      const stale = hasStatus(error, 404, 409) || error instanceof KindNotServedError;
      if (!stale || attempt === MAX_ATTEMPTS) throw error;
    }
    await delay(Math.random() * 20 * (attempt - 1));
    current = await reread(client, step.object);
  }
  return "gone";
}

/** Undefined if it is gone, whatever has its name now. */
export async function reread(client: KubeClient, object: KubeObject): Promise<KubeObject | undefined> {
  const current = await client.get(refTo(object), { metadataOnly: true }).catch((error: unknown) => {
    if (!(error instanceof KindNotServedError)) throw error;
    return undefined;
  });
  return current?.metadata.uid === object.metadata.uid ? current : undefined;
}
