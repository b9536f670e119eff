import type { ReadContext, ReadOptions } from "../definition/function.ts";
import { isAmong, type Kind } from "../definition/kinds.ts";
import { type KindRef, type KubeObject, kindKey } from "../kube/objects.ts";
import type { LabelSelector } from "../kube/selector.ts";
import type { Pass } from "./pass.ts";

type Role = "owns" | "manages" | "reads";

/** Rights and watches follow from what a function declares, so it may touch nothing else. */
export function requireDeclared({ fn }: Pass, kind: KindRef, roles: readonly [Role, ...Role[]]): void {
  const itself = roles.includes("reads") && kind.group === fn.resource.group && kind.kind === fn.resource.kind;
  if (!itself && !roles.some((role) => isAmong(fn[role], kind))) {
    throw new Error(`${kindKey(kind)} is not among the kinds that function ${fn.name} declares in "${roles[0]}"`);
  }
}

export const READABLE = ["reads", "manages", "owns"] as const;

/** `seen` collects every object that the function is given. */
export function readContext(pass: Pass, seen: KubeObject[] = []): ReadContext {
  const { observer, runtime } = pass;
  const within = (kind: KindRef, options: ReadOptions = {}): ReadOptions => {
    requireDeclared(pass, kind, READABLE);
    return { ...options, namespace: options.namespace ?? pass.observed.metadata.namespace };
  };
  const handOut = <T>(objects: KubeObject[]): T[] => {
    for (const object of objects) seen.push(object);
    return structuredClone(objects) as T[];
  };
  return {
    now: pass.now,
    settings: pass.fn.configured,
    serverVersion: () => runtime.reader.version(),
    log: runtime.log,
    async read<T>(kind: Kind<T>, name: string, options?: ReadOptions) {
      const object = await observer.read(kind, name, within(kind, options));
      return object && handOut<T>([object])[0];
    },
    async list<T>(kind: Kind<T>, selector?: LabelSelector, options?: ReadOptions) {
      return handOut<T>(await observer.list(kind, { ...within(kind, options), selector }));
    },
    discover: (kind) => runtime.reader.resource(kind),
  };
}

/** Runs a function's code, and gives up on it after `seconds` even if it ignores the signal. */
export async function withTimeout<T>(
  what: string,
  seconds: number,
  work: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<never>((_resolve, reject) => {
    timer = setTimeout(() => {
      const error = new Error(`${what} did not finish within ${seconds} s`);
      reject(error);
      controller.abort(error);
    }, seconds * 1000);
  });
  try {
    return await Promise.race([(async () => work(controller.signal))(), expiry]);
  } finally {
    clearTimeout(timer);
  }
}
