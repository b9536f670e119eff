/** A map that forgets its oldest entries, by age and by number, whenever one is set. It needs no timer. */
export class Recent<Key, Value> {
  readonly #entries = new Map<Key, { value: Value; at: number }>();
  readonly #maxAgeMs: number;
  readonly #maxSize: number;

  constructor(maxAgeMs: number, maxSize: number) {
    this.#maxAgeMs = maxAgeMs;
    this.#maxSize = maxSize;
  }

  set(key: Key, value: Value): void {
    const now = performance.now();
    this.#entries.delete(key);
    this.#entries.set(key, { value, at: now });
    for (const [oldest, { at }] of this.#entries) {
      if (this.#entries.size <= this.#maxSize && now - at < this.#maxAgeMs) break;
      this.#entries.delete(oldest);
    }
  }

  get(key: Key): Value | undefined {
    return this.#entries.get(key)?.value;
  }

  /** Removes the entry and gives its value. */
  take(key: Key): Value | undefined {
    const value = this.get(key);
    this.#entries.delete(key);
    return value;
  }
}
