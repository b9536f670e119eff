# It asks for TLS. Nothing is made, since running without it would drop security.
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
  solrTLS:
    pkcs12Secret: { name: books-tls, key: keystore.p12 }
