import { digest } from "../../shared/json.ts";

/** Gives numbers from 0 up to 1. */
export type Random = () => number;

/** Each stream is independent of the others, so one scenario can be replayed without the rest. */
export function seededRandom(seed: number, stream: string): Random {
  let drawn = 0;
  return () => Number.parseInt(digest([seed, stream, drawn++], 8), 16) / 2 ** 32;
}

export function pick<T>(random: Random, items: readonly T[]): T | undefined {
  return items[Math.floor(random() * items.length)];
}
