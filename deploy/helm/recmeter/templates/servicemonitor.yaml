{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "recmeter.name" . }}
  labels: {{- merge (include "recmeter.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "recmeter.selector" . | nindent 6 }}
  # The job is "recmeter" whatever the release is called, as the alert rules expect.
  jobLabel: app.kubernetes.io/name
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.tls.existingSecret }}
      scheme: https
      {{- if $.Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{- toYaml $.Values.serviceMonitor.tlsConfig | nindent 8 }}
      {{- else }}
      tlsConfig:
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
        # Prometheus calls a pod by its IP address, and all replicas have the same certificate.
        serverName: {{ include "recmeter.name" $ }}-0.{{ include "recmeter.name" $ }}.{{ $.Release.Namespace }}.svc
      {{- end }}
      {{- end }}
      authorization:
        credentials:
          name: {{ include "recmeter.tokens" . }}
          key: recmeter_read_token
      relabelings:
        # A pod's name outlasts its IP address, so a run's series go on after a restart.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
{{- end }}
