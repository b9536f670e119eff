// The API server retries a patch without a version until it wins, so many at once on one object starve each other.

const lastChanges = new Map<string, Promise<unknown>>();

/** Starts a change to the object with this uid once the process's earlier changes to it have ended. */
export function inTurn<T>(uid: string, change: () => Promise<T>): Promise<T> {
  const result: Promise<T> = (lastChanges.get(uid) ?? Promise.resolve()).then(change, change).finally(() => {
    if (lastChanges.get(uid) === result) lastChanges.delete(uid);
  });
  lastChanges.set(uid, result);
  return result;
}
