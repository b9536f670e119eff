# The Pods are gone. Only the claims with both selector labels follow.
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
  name: data-books-solrcloud-0
  namespace: default
  labels: { solr-cloud: books, technology: solr-cloud }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-books-solrcloud-1
  namespace: default
  labels: { solr-cloud: books, technology: solr-cloud }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-books-solrcloud-zookeeper-0
  namespace: default
  labels: { solr-cloud: books, technology: zookeeper }
---
apiVersion: zookeeper.pravega.io/v1beta1
kind: ZookeeperCluster
metadata:
  name: books-solrcloud-zookeeper
  namespace: default
  ownerReferences: [{ apiVersion: solr.apache.org/v1beta1, kind: SolrCloud, name: books, controller: true }]
