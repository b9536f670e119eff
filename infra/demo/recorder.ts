import type { KubeClient } from "../../shared/kube/client.ts";
import type { ApiResource } from "../../shared/kube/discovery.ts";
import type { ObjectMeta, ObjectRef } from "../../shared/kube/objects.ts";
import { silentLogger } from "../../shared/log.ts";
import type { DeletionTimes } from "../check/order.ts";
import { DEFAULT_TIMING } from "../watcher/timing.ts";
import { Reflector } from "../watcher/watch/reflector.ts";

export type Change = "created" | "deleting" | "gone";

export interface Recorder {
  /** The times are resource versions. */
  timesOf(ref: ObjectRef): DeletionTimes;
  stop(): Promise<void>;
}

/** Watches some kinds in one namespace, and notes when each object's deletion begins and ends. */
export async function startRecorder(
  client: KubeClient,
  resources: readonly ApiResource[],
  namespace: string,
  onChange: (change: Change, kind: string, name: string) => void,
): Promise<Recorder> {
  const deletions = new Map<string | undefined, DeletionTimes>();

  function record(kind: string, metadata: ObjectMeta, gone: boolean): void {
    if (metadata.namespace !== namespace) return;
    const known = deletions.get(metadata.uid);
    const times = known ?? {};
    deletions.set(metadata.uid, times);
    const position = Number(metadata.resourceVersion);
    if (!known) onChange("created", kind, metadata.name);
    if (times.began === undefined && (gone || metadata.deletionTimestamp)) {
      times.began = position;
      if (!gone) onChange("deleting", kind, metadata.name);
    }
    if (gone) {
      times.gone = position;
      onChange("gone", kind, metadata.name);
    }
  }

  const reflectors = resources.map(
    (resource) =>
      new Reflector({
        transport: client.transport,
        resource,
        observer: {
          // A list does not say when something happened, so it is no evidence.
          listing: () => ({ add() {}, complete() {} }),
          changed: (metadata, gone) => record(resource.kind, metadata, gone),
        },
        onNotFound() {},
        timing: DEFAULT_TIMING,
        log: silentLogger,
      }),
  );
  await Promise.all(reflectors.map(({ attempted }) => attempted));
  return {
    timesOf: ({ uid }) => deletions.get(uid) ?? {},
    stop: async () => void (await Promise.all(reflectors.map((reflector) => reflector.stop()))),
  };
}
