// Keeps an object whose code had to be stopped from occupying the process again at every retry. Its hooks fail until it is
// edited or deleted, or ten minutes have passed, and the engine reports that on the object like any other failure.
import type { FunctionDefinition, StoredParent } from "../definition/function.ts";
import { Recent } from "../recent.ts";

const SUSPENSION_MS = 600_000;
const MAX_SUSPENSIONS = 10_000;

interface Suspension {
  message: string;
  until: number;
  /** The state of the object that the code was stopped on. It is unknown if no hook had seen the object yet. */
  state?: string;
}

const suspensions = new Recent<string, Suspension>(SUSPENSION_MS, MAX_SUSPENSIONS);

export interface Suspendable {
  fn: FunctionDefinition;
  /** Why not even a pass that only reports may run. */
  refusal?: string;
  suspend(cause: Error): void;
}

/** Prepares a function for one pass over the object with this key. */
export function suspendable(fn: FunctionDefinition, key: string): Suspendable {
  const last = suspensions.get(key);
  const suspension = last && Date.now() < last.until ? last : undefined;
  let state: string | undefined;
  const check = ({ metadata }: StoredParent<unknown, unknown>): void => {
    state = [metadata.uid, metadata.generation, metadata.deletionTimestamp].join();
    if (suspension?.state === state) throw new Error(suspension.message);
  };
  const checked =
    <Rest extends unknown[], Result>(hook: (object: StoredParent<unknown, unknown>, ...rest: Rest) => Result) =>
    (object: StoredParent<unknown, unknown>, ...rest: Rest): Result => {
      check(object);
      return hook.call(fn, object, ...rest);
    };
  // `skip` is the first hook of every pass. The other two also run after a failure, to protect the object.
  const hooks: Partial<FunctionDefinition> = {
    skip: checked(fn.skip ?? (() => undefined)),
    needs: fn.needs && checked(fn.needs),
    teardown: fn.teardown && checked(fn.teardown),
  };
  return {
    fn: Object.assign({}, fn, hooks),
    // Without a state, the fault lies before the hooks, as in the spec's schema, and any pass would meet it again.
    refusal: suspension?.state ? undefined : suspension?.message,
    suspend(cause) {
      const until = Date.now() + SUSPENSION_MS;
      const unless = state ? "the object is edited or deleted, or " : "";
      const message = `${cause.message}; it is not run again until ${unless}${new Date(until).toISOString()}`;
      suspensions.set(key, { message, until, state });
    },
  };
}
