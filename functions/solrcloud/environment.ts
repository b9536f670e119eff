import { hostOf, optionsOf, portsOf } from "./cloud.ts";
import type { SolrCloud } from "./schema.ts";
import { connectionOf } from "./zookeeper.ts";

export interface Variable {
  name: string;
  value?: string;
  valueFrom?: object;
}

export function gracePeriodOf(cloud: SolrCloud): number {
  return optionsOf(cloud).podOptions?.terminationGracePeriodSeconds ?? 60;
}

function literals(values: Record<string, string | number | undefined>): Variable[] {
  return Object.entries(values).map(([name, value = ""]) => ({ name, value: String(value) || undefined }));
}

function fromPod(paths: Record<string, string>): Variable[] {
  return Object.entries(paths).map(([name, fieldPath]) => ({
    name,
    valueFrom: { fieldRef: { apiVersion: "v1", fieldPath } },
  }));
}

function zookeeperVariables(cloud: SolrCloud): Variable[] {
  const { hosts, chroot } = connectionOf(cloud);
  const { solrZkOpts } = cloud.spec;
  const options = solrZkOpts ? { SOLR_ZK_OPTS: solrZkOpts } : {};
  return literals({ ZK_HOST: hosts + chroot, ZK_CHROOT: chroot, ZK_SERVER: hosts, ...options });
}

function javaOptions({ spec }: SolrCloud, first?: string): string {
  return [first, spec.solrZkOpts && "$(SOLR_ZK_OPTS)", spec.solrOpts].filter(Boolean).join(" ");
}

export function setupEnvironment(cloud: SolrCloud): Variable[] {
  const options = javaOptions(cloud);
  return [...zookeeperVariables(cloud), ...(options ? literals({ SOLR_OPTS: options, SOLR_TOOL_OPTS: options }) : [])];
}

export function solrEnvironment(cloud: SolrCloud, logFile: string | undefined): Variable[] {
  const { spec } = cloud;
  const port = portsOf(spec).pod;
  return withoutRepeats([
    ...literals({ SOLR_JAVA_MEM: spec.solrJavaMem || "-Xms1g -Xmx2g", SOLR_HOME: "/var/solr/data" }),
    ...literals({ SOLR_PORT: port, SOLR_NODE_PORT: port, SOLR_PORT_ADVERTISE: port }),
    ...fromPod({ POD_HOSTNAME: "metadata.name", POD_NAME: "metadata.name" }),
    ...fromPod({ POD_IP: "status.podIP", POD_NAMESPACE: "metadata.namespace" }),
    ...literals({
      SOLR_HOST: `$(POD_NAME).${hostOf(cloud, "headless")}`,
      SOLR_LOG_LEVEL: spec.solrLogLevel || "INFO",
      GC_TUNE: spec.solrGCTune,
      SOLR_STOP_WAIT: Math.max(gracePeriodOf(cloud) - 5, 0),
    }),
    ...zookeeperVariables(cloud),
    ...(optionsOf(cloud).podOptions?.envVars ?? []),
    ...(logFile ? literals({ LOG4J_PROPS: logFile }) : []),
    ...literals({ SOLR_OPTS: javaOptions(cloud, "-DhostPort=$(SOLR_NODE_PORT)") }),
  ]);
}

/**
 * Server-side apply refuses a name that is listed twice, where the kubelet lets the last one count. That one keeps the
 * first one's place, as others may refer to it, unless it refers to others itself.
 */
function withoutRepeats(variables: Variable[]): Variable[] {
  const byName = new Map<string, Variable>();
  for (const variable of variables) {
    const { name, value } = variable;
    const earlier = byName.get(name);
    if (earlier && value?.includes("$(")) {
      byName.delete(name);
      byName.set(name, { name, value: value.replaceAll(`$(${name})`, () => earlier.value ?? "") });
    } else {
      byName.set(name, variable);
    }
  }
  return [...byName.values()];
}
