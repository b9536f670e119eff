import { nameOf, ordinalOf } from "./cloud.ts";
import { isStopped } from "./gates.ts";
import { type Fleet, isServing, type Step, vacate } from "./operation.ts";

/** Takes away the last Pod, once Solr says that it holds nothing. */
export async function scaleDown(fleet: Fleet, current: number): Promise<Step> {
  const { cloud, pods, solr } = fleet;
  // Solr could pick a node that is shutting down as the replicas' new home.
  const leaving = pods.find((pod) => ordinalOf(pod) >= current);
  if (leaving) return { message: `waiting for Pod ${leaving.metadata.name} to go` };

  const name = `${nameOf(cloud)}-${current - 1}`;
  const pod = pods.find(({ metadata }) => metadata.name === name);
  if (pod && !pods.some((other) => other !== pod && isServing(other))) {
    return { message: `waiting for another Pod than ${name} to be ready` };
  }
  const layout = await solr.layout();
  if (!layout) return { message: `asking Solr about Pod ${name}` };
  const stop = pod && { pod, reason: "ScaleDown" as const };
  if (pod && !isStopped(pod, "ScaleDown")) return { stop, message: `taking Pod ${name} out of service` };
  const busy = await vacate(fleet, name, layout);
  return { stop, ...(busy ?? { replicas: current - 1, message: `removing Pod ${name}` }) };
}
