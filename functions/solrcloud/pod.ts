import {
  type Labels,
  labelsOf,
  nameOf,
  optionsOf,
  PORT_NAME,
  portsOf,
  SOLR_CONTAINER,
  selectorOf,
  versionOf,
} from "./cloud.ts";
import { type Config, LOG_XML, md5, SOLR_XML } from "./config.ts";
import { gracePeriodOf, setupEnvironment, solrEnvironment } from "./environment.ts";
import { NOT_EVICTED, NOT_STOPPED } from "./gates.ts";
import { probesOf } from "./probes.ts";
import type { SolrCloud, Spec } from "./schema.ts";
import type { Storage } from "./storage.ts";
import { filled } from "./values.ts";
import { connectionOf } from "./zookeeper.ts";

export interface PodTemplate {
  metadata: { labels: Labels; annotations: Labels };
  spec: object;
}

export function podTemplate(cloud: SolrCloud, config: Config, storage: Storage): PodTemplate {
  const { solrImage, busyBoxImage } = cloud.spec;
  const options = optionsOf(cloud).podOptions ?? {};
  const { solrXml, logXml } = config;
  const secrets = [
    ...(options.imagePullSecrets ?? []).map(({ name }) => name),
    solrImage?.imagePullSecret,
    busyBoxImage?.imagePullSecret,
  ];
  return {
    metadata: {
      labels: labelsOf(cloud, options.labels, selectorOf(cloud)),
      annotations: {
        ...options.annotations,
        "service-type": "headless",
        "solr.apache.org/solrXmlMd5": md5(solrXml.text),
        // With that attribute Log4j reloads the file by itself, and no restart is needed.
        ...(logXml && !logXml.text.includes("monitorInterval=") && { "solr.apache.org/logXmlMd5": md5(logXml.text) }),
      },
    },
    spec: {
      subdomain: nameOf(cloud, "headless"),
      terminationGracePeriodSeconds: gracePeriodOf(cloud),
      securityContext: { fsGroup: 8983, ...options.podSecurityContext },
      readinessGates: [NOT_STOPPED, ...(storage.volume ? [NOT_EVICTED] : [])].map((type) => ({ conditionType: type })),
      volumes: volumesOf(cloud, config, storage),
      initContainers: [...setupContainers(cloud, storage), ...(options.initContainers ?? [])],
      containers: [solrContainer(cloud, config, storage), ...(options.sidecarContainers ?? [])],
      imagePullSecrets: filled([...new Set(secrets)].filter(Boolean).map((name) => ({ name }))),
      topologySpreadConstraints: options.topologySpreadConstraints?.map((constraint) => ({
        labelSelector: { matchLabels: selectorOf(cloud) },
        ...constraint,
      })),
      affinity: options.affinity,
      tolerations: options.tolerations,
      nodeSelector: options.nodeSelector,
      priorityClassName: options.priorityClassName || undefined,
      serviceAccountName: options.serviceAccountName || undefined,
      shareProcessNamespace: options.shareProcessNamespace,
      enableServiceLinks: options.enableServiceLinks,
    },
  };
}

function logVolumeName({ solrXml }: Config): string {
  return solrXml.generated ? "log4j2-xml" : "solr-xml";
}

function volumesOf(cloud: SolrCloud, config: Config, storage: Storage): object[] {
  const { solrXml, logXml } = config;
  const files = (name: string, configMap: string, keys: string[]): object => ({
    name,
    // Decimal, as upstream has it.
    configMap: { name: configMap, items: keys.map((key) => ({ key, path: key })), defaultMode: 444 },
  });
  return [
    files("solr-xml", solrXml.configMap, logXml && !solrXml.generated ? [SOLR_XML, LOG_XML] : [SOLR_XML]),
    { name: "tmp", emptyDir: {} },
    ...(storage.volume ? [storage.volume] : []),
    ...(optionsOf(cloud).podOptions?.volumes ?? []).map(({ name, source }) => ({ ...source, name })),
    ...(logXml && solrXml.generated ? [files(logVolumeName(config), logXml.configMap, [LOG_XML])] : []),
  ];
}

function imageOf(given: Spec["solrImage"], repository: string, tag: string): object {
  return {
    image: `${given?.repository || repository}:${given?.tag || tag}`,
    imagePullPolicy: given?.pullPolicy || undefined,
  };
}

function solrImageOf({ spec }: SolrCloud): object {
  return imageOf(spec.solrImage, "library/solr", versionOf(spec));
}

function setupContainers(cloud: SolrCloud, storage: Storage): object[] {
  const { defaultInitContainerResources, defaultInitContainerSecurityContext } = optionsOf(cloud).podOptions ?? {};
  const resources = (cpu: string, memory: string): object =>
    filled(defaultInitContainerResources) ?? { requests: { cpu, memory }, limits: { cpu, memory } };
  const copy = {
    name: "cp-solr-xml",
    ...imageOf(cloud.spec.busyBoxImage, "library/busybox", "1.28.0-glibc"),
    command: ["sh", "-c", `cp /tmp/${SOLR_XML} /tmp-config/${SOLR_XML}`],
    volumeMounts: [
      { name: "solr-xml", mountPath: "/tmp" },
      { name: storage.name, mountPath: "/tmp-config" },
    ],
    resources: resources("50m", "50M"),
    securityContext: defaultInitContainerSecurityContext,
  };
  if (connectionOf(cloud).chroot === "/") return [copy];
  const zk = (verb: string): string => `solr zk ${verb} \${ZK_CHROOT} -z \${ZK_SERVER}`;
  const makeChroot = {
    name: "setup-zk",
    ...solrImageOf(cloud),
    command: ["sh", "-c", `${zk("ls")} || ${zk("mkroot")}`],
    env: setupEnvironment(cloud),
    volumeMounts: [{ name: "tmp", mountPath: "/tmp" }],
    resources: resources("400m", "200M"),
    securityContext: defaultInitContainerSecurityContext ?? { readOnlyRootFilesystem: true },
  };
  return [copy, makeChroot];
}

function solrContainer(cloud: SolrCloud, config: Config, storage: Storage): object {
  const options = optionsOf(cloud).podOptions ?? {};
  const port = portsOf(cloud.spec).pod;
  const logFolder = config.logXml && `/var/solr/${config.logXml.configMap}`;
  return {
    name: SOLR_CONTAINER,
    ...solrImageOf(cloud),
    ports: [{ name: PORT_NAME, containerPort: port, protocol: "TCP" }],
    env: solrEnvironment(cloud, logFolder && `${logFolder}/${LOG_XML}`),
    volumeMounts: [
      { name: storage.name, mountPath: "/var/solr/data" },
      ...(options.volumes ?? []).flatMap(({ name, defaultContainerMount: mount }) => (mount ? { ...mount, name } : [])),
      ...(logFolder ? [{ name: logVolumeName(config), mountPath: logFolder }] : []),
    ],
    ...probesOf(cloud),
    lifecycle: options.lifecycle ?? { preStop: { exec: { command: ["solr", "stop", "-p", String(port)] } } },
    resources: filled(options.resources),
    securityContext: options.containerSecurityContext,
  };
}
