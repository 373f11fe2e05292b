# For gateways on NATS, beside alerts.yml. cluster-alerts_test.yml shows when each fires and when it does not.
groups:
  - name: mooring-cluster
    rules:
      # MooringServerDown covers a gateway that is down. This alert is for gateways that run but cannot reach each other.
      - alert: MooringGatewaysApart
        expr: mooring_mesh_peers < scalar(count(mooring_mesh_peers)) - 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches only {{ $value }} of the other gateways."
          action: Check its connection to NATS, the routes between the NATS servers, and that cluster.name is the same on all.

      - alert: MooringPartitionsUnowned
        expr: mooring_partition_orphans > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} finds no owner for {{ $value }} partitions, so their queues are unavailable."
          action: Check that a majority of the NATS servers run and have disk space; then read the gateways' logs.

      # One fault moves many partitions at once, but only repeated faults keep this true for 15 minutes.
      - alert: MooringClusterUnsteady
        expr: increase(mooring_partition_lost_total[5m]) + increase(mooring_mesh_peers_lost_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing partitions or other gateways."
          action: Look for packet loss, slow disks under NATS and starved processors; on a slow network, raise cluster.lease.

      - alert: MooringTrunksFull
        expr: mooring_mesh_backlog_bytes > 8 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Non-persistent messages from {{ $labels.instance }} are backing up on the way to other gateways.
          action: Give NATS or the receiving gateways more processor or network, or narrow the selectors of busy topics.
