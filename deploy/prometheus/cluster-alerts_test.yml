# promtool test rules deploy/prometheus/cluster-alerts_test.yml
rule_files: [cluster-alerts.yml]
evaluation_interval: 15s

tests:
  - name: one gateway stops, and later another loses sight of the last
    interval: 15s
    input_series:
      - {series: 'mooring_mesh_peers{instance="a"}', values: 2x3 1x15 0x20}
      - {series: 'mooring_mesh_peers{instance="b"}', values: 2x3 1x40}
      - {series: 'mooring_mesh_peers{instance="c"}', values: 2x3 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: MooringGatewaysApart}
      - eval_time: 7m
        alertname: MooringGatewaysApart
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a reaches only 0 of the other gateways.
              action: Check its connection to NATS, the routes between the NATS servers, and that cluster.name is the same on all.

  - name: a take-over is no outage
    interval: 15s
    input_series:
      - {series: 'mooring_partition_orphans{instance="a"}', values: 0x3 5 0x10 16x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: MooringPartitionsUnowned}
      - eval_time: 6m
        alertname: MooringPartitionsUnowned
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a finds no owner for 16 partitions, so their queues are unavailable.
              action: Check that a majority of the NATS servers run and have disk space; then read the gateways' logs.

  - name: one fault is not unsteadiness
    interval: 15s
    input_series:
      - {series: 'mooring_partition_lost_total{instance="once"}', values: 0x3 5x100}
      - {series: 'mooring_mesh_peers_lost_total{instance="once"}', values: 0x3 1x100}
      - {series: 'mooring_partition_lost_total{instance="often"}', values: 0+0.1x104}
      - {series: 'mooring_mesh_peers_lost_total{instance="often"}', values: 0x104}
    alert_rule_test:
      - {eval_time: 10m, alertname: MooringClusterUnsteady}
      - eval_time: 20m
        alertname: MooringClusterUnsteady
        exp_alerts:
          - exp_labels: {severity: warning, instance: often}
            exp_annotations:
              summary: often keeps losing partitions or other gateways.
              action: Look for packet loss, slow disks under NATS and starved processors; on a slow network, raise cluster.lease.

  - name: a burst passes
    interval: 15s
    input_series:
      - {series: 'mooring_mesh_backlog_bytes{instance="burst"}', values: 0x3 30000000x4 0x40}
      - {series: 'mooring_mesh_backlog_bytes{instance="full"}', values: 30000000x48}
    alert_rule_test:
      - {eval_time: 4m, alertname: MooringTrunksFull}
      - eval_time: 7m
        alertname: MooringTrunksFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: full}
            exp_annotations:
              summary: Non-persistent messages from full are backing up on the way to other gateways.
              action: Give NATS or the receiving gateways more processor or network, or narrow the selectors of busy topics.
