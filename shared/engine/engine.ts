import type { FunctionDefinition } from "../definition/function.ts";
import type { Hints, ReplyData, ReplyType } from "../events/protocol.ts";
import type { ClusterReader, KubeClient } from "../kube/client.ts";
import type { Logger } from "../log.ts";

export interface Runtime {
  reader: ClusterReader;
  /** Without it nothing is written or called, and the result lists what would be. */
  writer?: KubeClient;
  log: Logger;
}

export interface Target {
  namespace?: string;
  name: string;
  /** If the object of this name has another uid or is gone, what this uid left behind is released. */
  uid?: string;
  hints?: Hints;
}

export interface PassResult {
  type: ReplyType;
  data: ReplyData;
  /** False when the object, or its kind, does not exist. */
  found: boolean;
}

/** One pass over one object. It throws only when the API server is unavailable; other failures are results. */
export declare function runPass(fn: FunctionDefinition, target: Target, runtime: Runtime): Promise<PassResult>;
