# The ConfigMap that it names does not exist. The Services are made, the StatefulSet is not.
apiVersion: solr.apache.org/v1beta1
kind: SolrCloud
metadata:
  name: books
  namespace: default
spec:
  replicas: 2
  dataStorage:
    persistent:
      reclaimPolicy: Delete
      pvcTemplate: { spec: { resources: { requests: { storage: 5Gi } } } }
  customSolrKubeOptions:
    configMapOptions: { providedConfigMap: books-config }
