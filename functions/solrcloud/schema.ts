import { type Parent, z } from "unmoor";

/** A part that is passed on to Kubernetes or to ZooKeeper's operator, which check it. */
const opaque = z.looseObject({});
const opaques = z.array(opaque);
const text = z.string();
const texts = z.record(text, text);
const port = z.int().min(0).max(65535);
const count = z.int32().min(0);
const intOrPercent = z.union([z.int(), text]);
const reclaimPolicy = z.enum(["Retain", "Delete"]);

/** Loose, so that a field of another upstream release is stored and reported rather than dropped. */
function fields<Shape extends z.ZodRawShape>(shape: Shape) {
  return z.looseObject(shape).partial();
}

const tagged = { labels: texts, annotations: texts };
const image = fields({ repository: text, tag: text, pullPolicy: text, imagePullSecret: text });
const pullSecrets = z.array(fields({ name: text }));
const acls = { acl: opaque, readOnlyAcl: opaque };
const serviceOptions = fields({
  ...tagged,
  sessionAffinity: z.enum(["None", "ClientIP"]),
  sessionAffinityConfig: opaque,
});

const podOptions = fields({
  ...tagged,
  affinity: opaque,
  tolerations: opaques,
  nodeSelector: texts,
  priorityClassName: text,
  serviceAccountName: text,
  imagePullSecrets: pullSecrets,
  shareProcessNamespace: z.boolean(),
  enableServiceLinks: z.boolean(),
  terminationGracePeriodSeconds: z.int().min(10),
  podSecurityContext: opaque,
  topologySpreadConstraints: opaques,
  resources: opaque,
  containerSecurityContext: opaque,
  envVars: z.array(z.looseObject({ name: text, value: text.optional(), valueFrom: opaque.optional() })),
  lifecycle: opaque,
  startupProbe: opaque,
  livenessProbe: opaque,
  readinessProbe: opaque,
  initContainers: opaques,
  sidecarContainers: opaques,
  volumes: z.array(z.looseObject({ name: text, source: opaque, defaultContainerMount: opaque.optional() })),
  defaultInitContainerResources: opaque,
  defaultInitContainerSecurityContext: opaque,
});

const providedZookeeper = fields({
  ...acls,
  chroot: text,
  replicas: count.min(1),
  image,
  labels: texts,
  persistence: fields({ reclaimPolicy, annotations: texts, spec: opaque }),
  ephemeral: opaque,
  zookeeperPodPolicy: opaque,
  config: opaque,
  probes: opaque,
  containers: opaques,
  initContainers: opaques,
  volumes: opaques,
  volumeMounts: opaques,
  maxUnavailableReplicas: count.min(1),
  adminServerService: opaque,
  clientService: opaque,
  headlessService: opaque,
});

/** Defaults are applied in memory. Only `replicas` has one here, because the scale subresource needs the field. */
export const specSchema = fields({
  solrImage: image,
  busyBoxImage: image,
  solrJavaMem: text,
  solrLogLevel: text,
  solrOpts: text,
  solrZkOpts: text,
  solrGCTune: text,
  solrModules: z.array(text),
  additionalLibs: z.array(text),
  solrAddressability: fields({ podPort: port, commonServicePort: port, kubeDomain: text, external: opaque }),
  dataStorage: fields({
    persistent: fields({
      reclaimPolicy,
      pvcTemplate: fields({ metadata: fields({ name: text, ...tagged }), spec: opaque }),
    }),
    ephemeral: fields({ hostPath: opaque, emptyDir: opaque }),
  }),
  zookeeperRef: fields({
    connectionInfo: fields({ ...acls, chroot: text, internalConnectionString: text, externalConnectionString: text }),
    provided: providedZookeeper,
  }),
  updateStrategy: fields({
    method: z.enum(["Managed", "StatefulSet", "Manual"]),
    managed: fields({ maxPodsUnavailable: intOrPercent, maxShardReplicasUnavailable: intOrPercent }),
    restartSchedule: text,
  }),
  scaling: fields({ vacatePodsOnScaleDown: z.boolean(), populatePodsOnScaleUp: z.boolean() }),
  availability: fields({ podDisruptionBudget: fields({ enabled: z.boolean(), method: z.enum(["ClusterWide"]) }) }),
  customSolrKubeOptions: fields({
    podOptions,
    statefulSetOptions: fields({ ...tagged, podManagementPolicy: z.enum(["OrderedReady", "Parallel"]) }),
    commonServiceOptions: serviceOptions,
    headlessServiceOptions: serviceOptions,
    nodeServiceOptions: opaque,
    ingressOptions: opaque,
    configMapOptions: fields({ ...tagged, providedConfigMap: text }),
  }),
  solrTLS: opaque,
  solrClientTLS: opaque,
  solrSecurity: opaque,
  backupRepositories: opaques,
}).extend({ replicas: count.default(3) });

export const statusSchema = z.looseObject({
  replicas: count,
  readyReplicas: count,
  upToDateNodes: count,
  podSelector: text,
  version: text,
  targetVersion: text.optional(),
  internalCommonAddress: text,
  zookeeperConnectionInfo: fields({ internalConnectionString: text, externalConnectionString: text, chroot: text }),
  solrNodes: z.array(
    z.looseObject({
      name: text,
      nodeName: text,
      internalAddress: text,
      ready: z.boolean(),
      version: text,
      specUpToDate: z.boolean(),
      scheduledForDeletion: z.boolean().optional(),
    }),
  ),
  backupRestoreReady: z.boolean().optional(),
});

export const settingsSchema = z.object({
  url: text
    .refine((url) => /^https?:\/\/[^?#]+$/.test(url), "must start with http:// or https:// and have no query")
    .refine(
      (url) => URL.canParse(url.replace(/\{(name|namespace|service)\}/g, "a").replaceAll("{port}", "1")),
      "must be a URL",
    )
    .refine((url) => !/\{(?!(name|namespace|service|port)\})/.test(url), "has an unknown placeholder")
    .default("http://{service}.{namespace}:{port}")
    .describe("where Solr is reached, without /solr; {name}, {namespace}, {service} and {port} are filled in"),
});

export type Spec = z.infer<typeof specSchema>;
export type Status = z.infer<typeof statusSchema>;
export type Settings = z.infer<typeof settingsSchema>;
export type SolrCloud = Parent<Spec, Status>;
