import { setTimeout as delay } from "node:timers/promises";
import { acceptMetadata, type KubeClient } from "../../shared/kube/client.ts";
import { hasStatus, isUnavailable, KindNotServedError } from "../../shared/kube/errors.ts";
import type { KindRef } from "../../shared/kube/objects.ts";
import { collectionPath } from "../../shared/kube/paths.ts";
import { createLogger } from "../../shared/log.ts";
import { messageOf } from "../../shared/text.ts";

/** This label is on whatever a stand-in makes, so that nobody takes it for the real thing. */
export const STAND_IN_LABEL = "unmoor.dev/stand-in";

export interface StandIn {
  /** Returns once the pass under way has ended. */
  stop(): Promise<void>;
}

export interface StandInLoopOptions {
  /** A change to any object of these kinds starts a pass. They need not be served yet. */
  kinds: readonly KindRef[];
  /** Looks at everything and does what is due. `again` asks for the next pass to come within a time. */
  pass(again: (afterMs: number) => void): Promise<void>;
  /** Failed passes are repeated. Lost races and outages are not reported. The default logs a warning. */
  onError?: (error: unknown) => void;
}

const GAP_MS = 50;
const RETRY_MS = 1_000;

/** Runs one pass at a time, whenever something has changed. At rest it makes no request. */
export function startStandInLoop(client: KubeClient, { kinds, pass, onError = warn }: StandInLoopOptions): StandIn {
  const stopping = new AbortController();
  const { signal } = stopping;
  let dueAt = Number.POSITIVE_INFINITY;
  let timer: NodeJS.Timeout | undefined;
  let running: Promise<void> | undefined;
  let failures = 0;
  let lastReported: string | undefined;

  const report = (error: unknown): void => {
    if (signal.aborted || isUnavailable(error) || hasStatus(error, 404, 409, 429)) return;
    if (error instanceof KindNotServedError || messageOf(error) === lastReported) return;
    lastReported = messageOf(error);
    onError(error);
  };

  const again = (afterMs: number): void => {
    dueAt = Math.min(dueAt, Date.now() + Math.max(afterMs, GAP_MS));
    clearTimeout(timer);
    if (!running && !signal.aborted && Number.isFinite(dueAt)) timer = setTimeout(run, dueAt - Date.now());
  };

  const run = (): void => {
    dueAt = Number.POSITIVE_INFINITY;
    running = Promise.resolve(again)
      .then(pass)
      .then(() => {
        failures = 0;
      })
      .catch((error: unknown) => {
        report(error);
        again(Math.min(GAP_MS * 2 ** failures++, RETRY_MS));
      })
      .finally(() => {
        running = undefined;
        again(Number.POSITIVE_INFINITY);
      });
  };

  const watches = kinds.map(async (kind) => {
    while (!signal.aborted) {
      await watchOnce(client, kind, () => again(0), signal).catch(report);
      await delay(RETRY_MS, undefined, { signal }).catch(() => {});
    }
  });
  again(0);

  return {
    async stop() {
      stopping.abort();
      clearTimeout(timer);
      await Promise.all([running, ...watches]);
    },
  };
}

/** Calls `wake` for any event, without parsing it, since a pass reads what it needs. */
async function watchOnce(client: KubeClient, kind: KindRef, wake: () => void, signal: AbortSignal): Promise<void> {
  const resource = await client.resource(kind);
  if (!resource) return;
  const path = collectionPath(resource);
  const { metadata } = await client.transport.request<{ metadata: { resourceVersion: string } }>({
    path,
    query: { limit: 1 },
    accept: acceptMetadata("PartialObjectMetadataList"),
    signal,
  });
  wake();
  const stream = await client.transport.stream({
    path,
    query: { watch: true, resourceVersion: metadata.resourceVersion },
    accept: acceptMetadata("PartialObjectMetadata"),
    signal,
  });
  await new Promise((resolve) => stream.on("data", wake).on("close", resolve));
}

function warn(error: unknown): void {
  createLogger().warn("a stand-in failed and will try again", { error });
}
