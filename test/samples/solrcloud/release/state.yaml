# Nothing of Solr's is left, so the finalizer comes off. ZooKeeper's claim stays.
apiVersion: solr.apache.org/v1beta1
kind: SolrCloud
metadata:
  name: books
  namespace: default
  finalizers: [storage.finalizers.solr.apache.org]
  deletionTimestamp: "2026-01-01T12:00:00Z"
spec:
  replicas: 2
  dataStorage:
    persistent:
      reclaimPolicy: Delete
      pvcTemplate: { spec: { resources: { requests: { storage: 5Gi } } } }
  customSolrKubeOptions:
    configMapOptions: { providedConfigMap: books-config }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-books-solrcloud-zookeeper-0
  namespace: default
  labels: { solr-cloud: books, technology: zookeeper }
