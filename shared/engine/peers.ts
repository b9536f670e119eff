import { hasStatus } from "../kube/errors.ts";
import { describeRef, isDeleting, type KubeObject, type ObjectRef, refTo } from "../kube/objects.ts";
import { HOLD_LABEL, inventoryOf, markKey, marksOn, progressOf, recordKey } from "../stored/index.ts";
import type { Pass } from "./pass.ts";

/** One function's teardown of one object. */
interface Peer {
  /** Possibly shortened, as in the keys of its records. */
  function: string;
  parent: KubeObject;
}

/** How a stage's blockers involve other teardowns. */
export interface Entanglement {
  /** Recorded, so that those teardowns can follow the chain from here. */
  via: ObjectRef[];
  /** The chain of waits that leads back to this teardown, if there is one. */
  cycle?: string;
}

const MAX_RECORDED = 10;
const MAX_VISITED = 50;
const INVENTORY = recordKey("inventory", "");

/** The other teardowns that are under way and hold `member` for a stage that they have not reached. */
export async function holdersOf(pass: Pass, member: KubeObject, except = markKey(pass.marker)): Promise<Peer[]> {
  const peers: Peer[] = [];
  for (const mark of marksOn(member.metadata)) {
    const parent = mark.held && markKey(mark) !== except ? await read(pass, mark.parent) : undefined;
    const { finalizer = "", stages = [] } = (parent && inventoryOf(parent, mark.function)) ?? {};
    if (!parent?.metadata.finalizers?.includes(finalizer) || !(await isGoing(pass, parent))) continue;
    const position = (stage?: string): number => stages.findIndex(({ name }) => name === stage);
    const reached = position(progressOf(parent, mark.function).waiting?.stage);
    if (reached < position(member.metadata.labels?.[markKey(mark)])) peers.push({ function: mark.function, parent });
  }
  return peers;
}

/** In a terminating namespace, an object that nothing holds is about to be deleted. */
async function isGoing(pass: Pass, parent: KubeObject): Promise<boolean> {
  const { namespace, labels } = parent.metadata;
  return isDeleting(parent) || (!!namespace && !labels?.[HOLD_LABEL] && (await pass.isTerminating(namespace)));
}

/** Follows who waits for whom, from this stage's blockers. */
export async function entanglementOf(pass: Pass, blockers: KubeObject[]): Promise<Entanglement> {
  const self: Peer = { function: pass.fn.name, parent: pass.observed };
  const visited = new Set<string>();
  const follow = async (waiter: Peer, objects: KubeObject[]): Promise<string[] | undefined> => {
    for (const object of objects) {
      for (const peer of await peersBehind(pass, object, waiter)) {
        const step = `${describePeer(waiter)} waits for ${describeRef(refTo(object))}`;
        if (keyOf(peer) === keyOf(self)) return [step];
        if (visited.has(keyOf(peer)) || visited.size >= MAX_VISITED) continue;
        visited.add(keyOf(peer));
        const next = await Promise.all((progressOf(peer.parent, peer.function).via ?? []).map((to) => read(pass, to)));
        const rest = await follow(
          peer,
          next.filter((found) => found !== undefined),
        );
        if (rest) return [step, ...rest];
      }
    }
    return undefined;
  };
  const involved: KubeObject[] = [];
  for (const object of blockers) {
    if (involved.length < MAX_RECORDED && (await peersBehind(pass, object, self)).length > 0) involved.push(object);
  }
  return { via: involved.map(refTo), cycle: (await follow(self, involved))?.join(", and ") };
}

/** The teardowns that must go further before `object` can be absent. */
async function peersBehind(pass: Pass, object: KubeObject, waiter: Peer): Promise<Peer[]> {
  const { annotations = {}, finalizers = [] } = object.metadata;
  const others = (peers: Peer[]): Peer[] => peers.filter((peer) => keyOf(peer) !== keyOf(waiter));
  if (!isDeleting(object)) return others(await holdersOf(pass, object, ""));
  const peers = Object.keys(annotations)
    .flatMap((key) => (key.startsWith(INVENTORY) ? [{ function: key.slice(INVENTORY.length), parent: object }] : []))
    .filter((peer) => finalizers.includes(inventoryOf(object, peer.function)?.finalizer ?? ""));
  for (const mark of marksOn(object.metadata)) {
    const parent = finalizers.includes(markKey(mark)) ? await read(pass, mark.parent) : undefined;
    if (parent && isDeleting(parent)) peers.push({ function: mark.function, parent });
  }
  return others(peers);
}

/** Its next change wakes this teardown. What may not be read is not followed. */
async function read(pass: Pass, ref: ObjectRef): Promise<KubeObject | undefined> {
  if (ref.uid === pass.marker.parent.uid) return pass.observed;
  pass.observer.wakeOn(ref);
  const found = await pass.observer.find(ref, { metadataOnly: true }).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });
  return found && found.metadata.uid === ref.uid ? found : undefined;
}

function keyOf(peer: Peer): string {
  return `${recordKey("teardown", peer.function)} ${peer.parent.metadata.uid}`;
}

function describePeer(peer: Peer): string {
  return `${peer.function} on ${describeRef(refTo(peer.parent))}`;
}
