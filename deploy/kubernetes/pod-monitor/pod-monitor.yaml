apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: mooring
spec:
  jobLabel: app.kubernetes.io/name # job="mooring", as the alerts and the dashboard expect
  selector:
    matchLabels: {app.kubernetes.io/name: mooring}
  podMetricsEndpoints:
    - port: http
      interval: 15s
