import { EventType, type Reply } from "../../shared/events/protocol.ts";
import type { WatchedObject } from "../../shared/instrument.ts";

interface Progress {
  /** The stage that is being waited for. */
  stage?: string;
  since: number;
}

/** Tells from a teardown's replies when each stage began and ended. */
export class StageClock {
  readonly #progress = new WeakMap<WatchedObject, Progress>();

  /** The stages that this reply shows to be over. */
  note(object: WatchedObject, { type, data: { stage } }: Reply, sentAt: number): { stage: string; ms: number }[] {
    const now = performance.now();
    const progress = this.#progress.get(object) ?? { since: sentAt };
    this.#progress.set(object, progress);
    const ended = [];
    // A stage can end without a reply of its own. A failure outside any stage says nothing about that.
    if (progress.stage && progress.stage !== stage && (stage || type === EventType.teardownCompleted)) {
      ended.push({ stage: progress.stage, ms: sentAt - progress.since });
      Object.assign(progress, { stage: undefined, since: sentAt });
    }
    if (stage && type === EventType.stageCompleted) {
      ended.push({ stage, ms: now - progress.since });
      Object.assign(progress, { stage: undefined, since: now });
    } else if (stage) {
      progress.stage = stage;
    }
    return ended;
  }
}
