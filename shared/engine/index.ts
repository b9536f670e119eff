// The engine: one event in, one pass over one object, one reply out. Start at engine.ts.
export {
  bare,
  deriveFromManifests,
  deriveFunction,
  type Resolution,
  resolveDerived,
  statusOfSource,
  withScope,
} from "./derive.ts";
export { type PassResult, type Runtime, runPass, type Target } from "./engine.ts";
export { viewOf } from "./parent.ts";
export { validate } from "./validate.ts";
