apiVersion: v1
kind: Service
metadata:
  name: {{ include "recmeter.name" . }}
  labels: {{- include "recmeter.labels" . | nindent 4 }}
spec:
  # No load balancing: all ranks of a job must send a task to the same replica.
  clusterIP: None
  # A replica's name resolves while it recovers, so that writers reconnect as soon as it listens.
  publishNotReadyAddresses: true
  selector: {{- include "recmeter.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50551, targetPort: grpc}
    - {name: metrics, port: 9551, targetPort: metrics}
