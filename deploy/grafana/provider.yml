apiVersion: 1
providers:
  - name: Mooring
    type: file
    options:
      path: /etc/grafana/dashboards
