// Makes the passes for one object take turns. The state belongs to the process, so it covers every way in.

const MAX_WAITING = 128;
/** The watcher gives up on a reply after 120 s, and the pass itself needs some of them. */
const WAIT_SECONDS = 60;

/** For each object that has a pass under way, the passes that wait for it, oldest first. */
const queues = new Map<string, Set<() => void>>();
let waiting = 0;

/** How many passes wait for their turn, over all objects. */
export function waitingPasses(): number {
  return waiting;
}

/** Resolves with the function that ends the turn, or with undefined if too many wait or the wait grows too long. */
export async function takeTurn(key: string): Promise<(() => void) | undefined> {
  const queue = queues.get(key);
  if (!queue) queues.set(key, new Set());
  else if (queue.size >= MAX_WAITING || !(await waitIn(queue))) return undefined;
  return () => {
    const [next] = queues.get(key) ?? [];
    if (next) next();
    else queues.delete(key);
  };
}

function waitIn(queue: Set<() => void>): Promise<boolean> {
  return new Promise((resolve) => {
    const leave = (hasTurn: boolean): void => {
      clearTimeout(timer);
      queue.delete(start);
      waiting--;
      resolve(hasTurn);
    };
    const start = (): void => leave(true);
    const timer = setTimeout(leave, WAIT_SECONDS * 1000, false);
    queue.add(start);
    waiting++;
  });
}
