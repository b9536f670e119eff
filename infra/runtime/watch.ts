import { createReplyApp } from "../../shared/host/index.ts";
import type { Deliver } from "../watcher/index.ts";
import { withListener } from "./listener.ts";
import type { ListenerOptions, ReplicaOptions, RuntimeOptions } from "./options.ts";
import { WatcherReplica } from "./replica.ts";
import { withTelemetry } from "./telemetry.ts";

export interface WatchOptions extends RuntimeOptions {
  watcher: ReplicaOptions;
  /** Sends an event to a function or a broker. */
  deliver: Deliver;
  /** Serves probes, and takes the replies that come through a broker. */
  listener?: ListenerOptions;
}

/** Runs the watcher without the functions. */
export function watch({ watcher, deliver, listener, ...common }: WatchOptions): Promise<void> {
  return withTelemetry("watch", common, (options) => {
    const { log, stopping } = options;
    const replica = new WatcherReplica(options, watcher, () => deliver);
    if (!listener) return replica.run();
    const state = { log, stopping, ready: () => replica.ready(), standsBy: () => replica.standsBy };
    return withListener(
      options,
      listener,
      (access) => createReplyApp((reply) => replica.watcher?.receive(reply), { ...access, ...state }),
      () => replica.run(),
    );
  });
}
