import { hasStatus } from "../../shared/kube/errors.ts";
import type { ObjectRef } from "../../shared/kube/objects.ts";
import type { Venue } from "./cluster.ts";
import type { Tap } from "./event-proxy.ts";
import type { Recorder } from "./recorder.ts";
import type { Screen } from "./screen.ts";

/** What a scene has to work with. */
export interface Demo extends Venue {
  screen: Screen;
  tap: Tap;
  recorder: Recorder;
  /** The process that serves the functions. */
  host: { url(): string; kill(): Promise<void>; start(): Promise<void> };
  /** Waits for something, unless the demo is interrupted. */
  until<T>(what: string, probe: () => T | undefined | Promise<T | undefined>): Promise<T>;
}

/** One part of the demo. It throws if what it set out to show did not happen. */
export interface Scene {
  title: string;
  play(demo: Demo): Promise<Finding | undefined>;
}

/** A classic failure, and the figure which shows that it did not happen. */
export type Finding = [failure: string, observed: string];

const FOREIGN_FINALIZER = "example.com/backup";

/** Plays another controller, which keeps an object from going for a while. */
export async function setFinalizer({ client, until }: Demo, ref: ObjectRef, present: boolean): Promise<void> {
  await until(`a turn to edit ${ref.name}`, async () => {
    const { resourceVersion, finalizers = [] } = (await client.get(ref))?.metadata ?? {};
    const others = finalizers.filter((name) => name !== FOREIGN_FINALIZER);
    const metadata = { resourceVersion, finalizers: present ? [...others, FOREIGN_FINALIZER] : others };
    return client.patch(ref, { metadata }, { fieldManager: "backup-controller" }).catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
    });
  });
}
