# A Queue for the operator in queue.ts.
apiVersion: example.dev/v1
kind: Queue
metadata: { name: orders }
spec: { image: nginx, workers: 2 }
