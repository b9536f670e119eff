import type { KubeClient } from "../../shared/kube/client.ts";
import type { ApiResource } from "../../shared/kube/discovery.ts";
import type { ObjectMeta } from "../../shared/kube/objects.ts";
import { silentLogger } from "../../shared/log.ts";
import { DEFAULT_TIMING } from "../watcher/timing.ts";
import { Reflector } from "../watcher/watch/reflector.ts";
import type { Ending, Member } from "./order.ts";

export type Change = "created" | "deleting" | "gone";

export interface Recorder {
  /** In resource versions. */
  endingOf(member: Member): Ending;
  stop(): Promise<void>;
}

/** Watches some kinds in one namespace, and notes when each object's deletion begins and ends. */
export async function startRecorder(
  client: KubeClient,
  resources: readonly ApiResource[],
  namespace: string,
  onChange: (change: Change, kind: string, name: string) => void,
): Promise<Recorder> {
  const endings = new Map<string | undefined, Ending>();

  function record(kind: string, metadata: ObjectMeta, gone: boolean): void {
    if (metadata.namespace !== namespace) return;
    const known = endings.get(metadata.uid);
    const ending = known ?? {};
    endings.set(metadata.uid, ending);
    const position = Number(metadata.resourceVersion);
    if (!known) onChange("created", kind, metadata.name);
    if (ending.deleted === undefined && (gone || metadata.deletionTimestamp)) {
      ending.deleted = position;
      if (!gone) onChange("deleting", kind, metadata.name);
    }
    if (gone) {
      ending.gone = position;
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
    endingOf: ({ uid }) => endings.get(uid) ?? {},
    stop: async () => void (await Promise.all(reflectors.map((reflector) => reflector.stop()))),
  };
}
