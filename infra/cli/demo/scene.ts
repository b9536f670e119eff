import type { Recorder } from "./recorder.ts";
import type { Screen } from "./screen.ts";
import type { Tap } from "./tap.ts";
import type { Venue } from "./venue.ts";

/** What a scene has to work with. */
export interface Demo extends Venue {
  screen: Screen;
  tap: Tap;
  recorder: Recorder;
  /** The process that serves the functions. */
  host: { kill(): Promise<void>; start(): Promise<void> };
  /** Waits for something, unless the demo is interrupted. */
  until<T>(what: string, probe: () => T | undefined | Promise<T | undefined>): Promise<T>;
}

/** One part of the demo. It throws if what it set out to show did not happen. */
export interface Scene {
  title: string;
  play(demo: Demo): Promise<void>;
}
