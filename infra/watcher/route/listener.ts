import type { KindRef } from "../../../shared/kube/objects.ts";
import type { Mark } from "../../../shared/stored/index.ts";
import type { WakeCause } from "../queue/index.ts";
import type { WatchedFunction } from "./function.ts";
import type { Parent } from "./parent.ts";
import type { Change } from "./wake-index.ts";

/** Receives what the router concludes. */
export interface RouterListener {
  /** A parent that exists needs a pass. If a watch event is the reason, `echo` identifies it. */
  wake(parent: Parent, cause: WakeCause, echo?: string): void;
  /** A parent does not exist, as far as is known, but there are objects with its mark. */
  missing(parent: Parent): void;
  /** A parent is gone or has left this watcher's scope, so whatever was planned for it must be dropped. */
  dropped(parent: Parent): void;
  /** Called for every change. A kind's key in its place means that any object of that kind may have changed. */
  changed(change: Change | string): void;
  /** An object of a derived function has come or gone, or changed in a way that the function's source reports. */
  coverageChanged(fn: WatchedFunction): void;
  /** An object of this kind has a mark that belongs to none of the functions that declare the kind. */
  unknownMark(mark: Mark, kind: KindRef): void;
}
