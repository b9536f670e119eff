# Upstream's operator made the StatefulSet. It keeps its template, and a new Pod's gate is opened.
apiVersion: solr.apache.org/v1beta1
kind: SolrCloud
metadata:
  name: books
  namespace: default
  finalizers: [storage.finalizers.solr.apache.org]
spec:
  replicas: 2
  dataStorage:
    persistent:
      reclaimPolicy: Delete
      pvcTemplate: { spec: { resources: { requests: { storage: 5Gi } } } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: books-solrcloud
  namespace: default
  labels: { solr-cloud: books, technology: solr-cloud }
  ownerReferences: [{ apiVersion: solr.apache.org/v1beta1, kind: SolrCloud, name: books, controller: true }]
spec:
  replicas: 2
  serviceName: books-solrcloud-headless
  selector: { matchLabels: { solr-cloud: books, technology: solr-cloud } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], volumeMode: Filesystem, resources: { requests: { storage: 5Gi } } }
  template:
    metadata: { labels: { solr-cloud: books, technology: solr-cloud } }
    spec: { containers: [{ name: solrcloud-node, image: "library/solr:9.10.0" }] }
---
apiVersion: v1
kind: Pod
metadata:
  name: books-solrcloud-0
  namespace: default
  labels: { solr-cloud: books, technology: solr-cloud }
  ownerReferences: [{ apiVersion: apps/v1, kind: StatefulSet, name: books-solrcloud, controller: true }]
spec:
  readinessGates: [{ conditionType: solr.apache.org/isNotStopped }]
  containers: [{ name: solrcloud-node, image: "library/solr:9.10.0" }]
status:
  conditions:
    - { type: Ready, status: "True" }
    - { type: solr.apache.org/isNotStopped, status: "True", reason: PodStarted }
---
apiVersion: v1
kind: Pod
metadata:
  name: books-solrcloud-1
  namespace: default
  labels: { solr-cloud: books, technology: solr-cloud }
  ownerReferences: [{ apiVersion: apps/v1, kind: StatefulSet, name: books-solrcloud, controller: true }]
spec:
  readinessGates: [{ conditionType: solr.apache.org/isNotStopped }]
  containers: [{ name: solrcloud-node, image: "library/solr:9.10.0" }]
