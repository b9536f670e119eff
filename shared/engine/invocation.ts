// What lasts from an event to its reply. A conflict starts a new attempt, which keeps only this.
import type { Sink, WriteRecord } from "../events/protocol.ts";
import type { Instrument } from "../instrument.ts";
import type { ClusterReader, KubeClient } from "../kube/client.ts";
import type { KubeObject } from "../kube/objects.ts";
import type { Logger } from "../log.ts";
import { Deadline } from "./deadline.ts";
import { dryEffects } from "./dry-effects.ts";
import { type Effects, liveEffects } from "./effects.ts";
import { Secrets } from "./secrets.ts";

/** What the caller of the engine provides. */
export interface Runtime {
  reader: ClusterReader;
  /** Without it the pass is a dry run: nothing is written or called, and the result lists what would be. */
  writer?: KubeClient;
  log: Logger;
  instrument?: Pick<Instrument, "pass">;
  /** Takes the events that functions emit. Without it they are only logged. */
  sink?: Sink;
  /** Lets a caller watch the effects, or put others in their place. */
  intercept?(usual: Effects): Effects;
}

export interface Invocation {
  readonly reader: ClusterReader;
  readonly effects: Effects;
  readonly sink?: Sink;
  readonly deadline: Deadline;
  readonly secrets: Secrets;
  /** It redacts the values in `secrets`. */
  readonly log: Logger;
  /** For the reply. */
  readonly writes: WriteRecord[];
  /** The children made by any attempt. */
  readonly created: KubeObject[];
  /** Those made since the parent was last seen alive. */
  unconfirmed: KubeObject[];
  /** `UID/STAGE` of each cleanup that has succeeded, so that a new attempt does not repeat it. */
  readonly cleanedUp: Set<string>;
}

export function startInvocation(runtime: Runtime, parent: { namespace?: string; name: string }): Invocation {
  const { reader, writer, sink, intercept = (usual) => usual } = runtime;
  const secrets = new Secrets(parent);
  return {
    reader,
    effects: intercept(writer ? liveEffects(writer) : dryEffects(reader)),
    sink,
    deadline: new Deadline(),
    secrets,
    log: secrets.guard(runtime.log),
    writes: [],
    created: [],
    unconfirmed: [],
    cleanedUp: new Set(),
  };
}
