import type { Manifest } from "../../shared/kube/objects.ts";

export function collectorNamed(name: string): Manifest {
  const config = {
    receivers: { otlp: { protocols: { grpc: {} } } },
    exporters: { debug: {} },
    service: { pipelines: { traces: { receivers: ["otlp"], exporters: ["debug"] } } },
  };
  return {
    apiVersion: "opentelemetry.io/v1beta1",
    kind: "OpenTelemetryCollector",
    metadata: { name },
    spec: { config },
  };
}

/** An OperatorGroup, and a ClusterServiceVersion that requires a CRD which nothing installs. */
export function operatorVersion(): [Manifest, Manifest] {
  const required = [{ name: "tides.example.dev", version: "v1", kind: "Tide" }];
  const spec = {
    displayName: "Tides",
    installModes: [{ type: "AllNamespaces", supported: true }],
    customresourcedefinitions: { required },
    install: { strategy: "deployment", spec: { deployments: [] } },
  };
  return [
    { apiVersion: "operators.coreos.com/v1", kind: "OperatorGroup", metadata: { name: "all" }, spec: {} },
    {
      apiVersion: "operators.coreos.com/v1alpha1",
      kind: "ClusterServiceVersion",
      metadata: { name: "tides.v1" },
      spec,
    },
  ];
}

/** A ConfigMap, and a SolrCloud that is configured by it and deletes its claims. */
export function solrCloud(): [Manifest, Manifest] {
  const spec = {
    replicas: 2,
    customSolrKubeOptions: { configMapOptions: { providedConfigMap: "search-config" } },
    dataStorage: {
      persistent: { reclaimPolicy: "Delete", pvcTemplate: { spec: { resources: { requests: { storage: "1Gi" } } } } },
    },
    zookeeperRef: { connectionInfo: { internalConnectionString: "zookeeper:2181" } },
  };
  return [
    {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: "search-config" },
      data: { "log4j2.xml": "<Configuration/>" },
    },
    { apiVersion: "solr.apache.org/v1beta1", kind: "SolrCloud", metadata: { name: "search" }, spec },
  ];
}
