import { once } from "node:events";

/** Resolves when `signal` is aborted, and keeps the process alive until then, which signal handlers alone do not. */
export async function whenAborted(signal: AbortSignal): Promise<void> {
  const keepAlive = setInterval(() => {}, 3_600_000);
  if (!signal.aborted) await once(signal, "abort");
  clearInterval(keepAlive);
}
