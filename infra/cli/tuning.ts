import { setFlagsFromString } from "node:v8";

/**
 * V8 lets its young generation grow to 48 MiB under any steady load, and the old one to several times what is alive.
 * The watcher's garbage is small and dies at once, so it gains nothing by either. The optimising compiler would take
 * another 15 MiB, for code that mostly waits.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--optimize-for-size");
  setFlagsFromString("--no-opt");
}
