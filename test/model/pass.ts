// One pass of the real engine, on a client that holds every request back until it is given the answer.
import { setImmediate as nextTurn } from "node:timers/promises";
import { runPass } from "../../shared/engine/index.ts";
import { ApiError, isUnavailable, UnreachableError } from "../../shared/kube/errors.ts";
import { silentLogger } from "../../shared/log.ts";
import { OfflineCluster } from "../../shared/manifests/offline.ts";
import { CRD } from "./subjects.ts";

/** An answer has a `value`, or is a `refusal`, or is `lost`. */
export const LOST = { lost: true };
export const FAILED = { refusal: { status: 500, message: "etcdserver: leader changed" } };

/** The kinds never change, so discovery and the CRD are answered at once. */
const discovery = new OfflineCluster([], { crds: [CRD] });

/**
 * Gives a function that takes the answers to the requests in flight, and gives the requests that the pass sends next.
 * There are several when it sends them together, and none once it has ended.
 */
export function startPass({ fn, teardown, tamper = (request) => request }, event) {
  let inFlight = [];
  const send = (method, ...args) =>
    new Promise((resolve) => inFlight.push({ request: tamper({ method, args }), resolve })).then(outcomeOf);
  const client = {
    resource: (kind) => discovery.resource(kind),
    kindsIn: (group) => discovery.kindsIn(group),
    version: () => discovery.version(),
    ready: () => discovery.ready(),
    get: (ref, options) => (ref.kind === CRD.kind ? discovery.get(ref) : send("get", ref, options ?? {})),
    // Nothing depends on an Event.
    create: async (object, options) => (object.kind === "Event" ? object : send("create", object, options ?? {})),
  };
  for (const method of ["list", "apply", "patch", "jsonPatch", "delete"]) client[method] = send.bind(null, method);

  const definition = { ...fn, teardown: (_parent, inputs) => teardown(inputs, send.bind(null, "call")) };
  let ended = false;
  runPass(definition, event, { reader: client, writer: client, log: silentLogger })
    .catch((error) => {
      if (!isUnavailable(error)) throw error;
    })
    .finally(() => {
      ended = true;
    });

  return async (answers = []) => {
    if (answers.length > 0) {
      for (const [index, { resolve }] of inFlight.entries()) resolve(answers[index]);
      inFlight = [];
    }
    do await nextTurn();
    while (inFlight.length === 0 && !ended);
    return inFlight.map(({ request }) => request);
  };
}

function outcomeOf({ value, refusal, lost }) {
  if (lost) throw new UnreachableError("the connection was reset");
  if (refusal) throw new ApiError(refusal.status, "request", refusal);
  return value;
}
