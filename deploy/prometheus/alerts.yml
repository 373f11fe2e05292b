# The rules assume that all series come from one cluster. alerts_test.yml shows when each fires and when it does not.
groups:
  - name: mooring-servers
    rules:
      - alert: MooringServerDown
        expr: up{job="mooring"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          action: Read its log, and start it again.

      - alert: MooringNoBalancer
        expr: absent(mooring_balancer_servers)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No balancer is up, so no terminal can start or fail over.
          action: Start a balancer. If one runs, check that Prometheus scrapes it.

      - alert: MooringNoLoginServer
        expr: mooring_balancer_servers{role="login"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Balancer {{ $labels.instance }} has no login server to hand out.
          action: Start one. If they run, check their balancers setting, key and clock, and login.max-sessions.

      - alert: MooringNoGateway
        expr: mooring_balancer_servers{role="gateway"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Balancer {{ $labels.instance }} has no gateway to hand out.
          action: Start it. If it runs, check its balancers setting, key and clock.

  - name: mooring-terminals
    rules:
      # Retries are counted by the server that receives them, so this rises even with every login server down.
      # NAT detection is left out, because behind a firewall its retries are the expected result.
      - record: mooring:retries:rate1m
        expr: |
          (sum(rate(mooring_balancer_retries_total[1m])) or vector(0))
          + (sum(rate(mooring_login_retried_requests_total{state=~"logging-in|heartbeating"}[1m])) or vector(0))

      # This is the recent peak, because an outage shrinks the fleet that it should be measured against.
      - record: mooring:sessions:max10m
        expr: max_over_time(sum(mooring_login_sessions)[10m:15s]) or vector(0)

      # A terminal that cannot log in retries every 8 s, so this is about 8% of the fleet, and at least 8 terminals.
      - alert: MooringRetryStorm
        expr: mooring:retries:rate1m > 1 and mooring:retries:rate1m > 0.01 * mooring:sessions:max10m
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Terminals retry {{ $value | humanize }} times a second.
          action: Check that the login servers run and that UDP reaches their advertised addresses; then see mooring_login_dropped_total.

      - alert: MooringMissedHeartbeats
        expr: |
          rate(mooring_login_missed_heartbeats_total[5m]) / rate(mooring_login_heartbeats_total[5m]) > 0.1
          and increase(mooring_login_missed_heartbeats_total[5m]) > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} misses {{ $value | humanizePercentage }} as many heartbeats as it answers."
          action: Look for packet loss on the way to it, a full conntrack table, and UDP receive buffer errors (nstat -az UdpRcvbufErrors).

      # The sessions that a stopping server sends elsewhere are not counted, so an upgrade does not fire this.
      - alert: MooringMassLogout
        expr: |
          sum(increase(mooring_login_logouts_total{reason=~"logout|timeout|token_expired"}[5m])) > 20
          > 0.25 * mooring:sessions:max10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanize }} sessions ended in five minutes, over a quarter of the fleet."
          action: See the reason in mooring_login_logouts_total. For timeout, look for a network or carrier outage; for token_expired, issue new tokens.

      - alert: MooringSourceAddressHidden
        expr: mooring_login_proxied_sessions >= 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sees {{ $value }} terminals at a router's address, so their NAT types are unknown."
          action: Remove the proxy or source NAT in front of it; see "Source addresses" in docs/deployment.md.

  - name: mooring-messages
    rules:
      - alert: MooringSlowConsumers
        expr: |
          max without (reason) (
            rate(mooring_gateway_dropped_total{reason="slow"}[2m]) > 0
            or rate(mooring_gateway_links_closed_total{reason="slow"}[2m]) > 0
            or mooring_gateway_slow_links > 0
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Agents on {{ $labels.instance }} do not keep up with their non-persistent messages.
          action: Speed their handlers up, narrow their selectors, or give them durable subscriptions, which lose nothing.

      # Messages for sleeping terminals may wait for days, so a large backlog is a problem only if it keeps growing.
      - alert: MooringBacklogGrowing
        expr: mooring_queue_messages > 10000 and deriv(mooring_queue_messages[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The backlog on {{ $labels.instance }} has grown for 15 minutes, to {{ $value | humanize }} messages.
          action: Find the queue with `mooring queues`, and start or add consumers.

      - alert: MooringDeadLetters
        expr: mooring_queue_dead_letters > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanize }} dead letters."
          action: Read them with `mooring browse queue:dead-letters`, fix the consumer, and run `mooring queues replay`.

      - alert: MooringWebhookFailing
        expr: mooring_webhook_failing > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} webhooks that keep failing."
          action: The gateway's log names the webhook and the cause. Repair its endpoint, and run `mooring queues replay` for any dead letters.

      # In a cluster, each gateway counts the terminals of its own partitions.
      - alert: MooringTerminalsFlapping
        expr: sum without (instance, pod) (mooring_fleet_flapping) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} terminals keep losing their connections."
          action: Find them with `mooring who --where flapping`. `mooring history NAME` gives the reason for each end.

      - alert: MooringGroupDark
        expr: |
          sum without (instance, pod) (mooring_fleet_group_online) / sum without (instance, pod) (mooring_fleet_group_terminals) < 0.2
          and sum without (instance, pod) (mooring_fleet_group_terminals) >= 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Only {{ $value | humanizePercentage }} of the terminals with {{ $labels.label }}={{ $labels.value }} are online.
          action: Check that group's power and network. `mooring who --where` shows why each terminal left.

      - alert: MooringHistoryDropped
        expr: increase(mooring_fleet_history_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has left records out of history or the audit trail: {{ $labels.cause }}."
          action: Check its disk and its cluster. docs/fleet.md explains each cause.

      - alert: MooringQueueHalfFull
        expr: mooring_queue_half_full > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} queues, durable subscriptions or MQTT sessions that are over half full."
          action: Find them with `mooring queues`. Start their consumers or clients, or delete those that are forgotten.

      # A session that expires or that an operator deletes also ends, but that is intended.
      - alert: MooringSessionsFull
        expr: increase(mooring_queue_sessions_ended_total{reason="full"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: MQTT sessions on {{ $labels.instance }} have ended because they were full.
          action: Their messages are lost, and their clients must subscribe again. Find other large sessions with `mooring queues`. Raise the limits under queues.sessions, or queues.total-messages and queues.total-bytes.

      - alert: MooringQuotaReached
        expr: increase(mooring_queue_quota_reached_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A token name on {{ $labels.instance }} has reached its quota of {{ $labels.quota }}.
          action: Find its queues with `mooring queues`. Fix the client, or raise the setting under queues.quota.

      - alert: MooringSendsRefused
        expr: increase(mooring_queue_refused_total{reason="queue_full"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses sends, because a queue or durable subscription is full."
          action: Find it with `mooring queues`. Consume it, delete it if it is abandoned, or raise its limit in the queues settings.

      # A disk near its reserve flips between full and not full, which a scrape may miss, so refusals count too.
      - alert: MooringDiskFull
        expr: |
          max without (reason) (
            mooring_gateway_disk_full == 1 or increase(mooring_queue_refused_total{reason="disk_full"}[5m]) > 0
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is out of disk space, and refuses sends."
          action: Enlarge the volume, move old backups off it, or drain the queues. No stored message is lost.

  - name: mooring-trackers
    rules:
      # In a cluster, each gateway counts the trackers of its own partitions.
      - alert: MooringOpenSOS
        expr: sum without (instance, pod) (mooring_fleet_open_sos) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} trackers have an SOS that nobody has acknowledged."
          action: Find them in the console or with `mooring who --where sos`. Send help, and then acknowledge each.

      - alert: MooringAlarmsNotStored
        expr: increase(mooring_devices_events_total{outcome="refused"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not store alarms of {{ $labels.protocol }} trackers."
          action: Check its disk, and the subscriptions to topic:mooring/events with `mooring queues`. Not every tracker repeats an alarm.

      - alert: MooringPositionsNotStored
        expr: increase(mooring_devices_positions_total{outcome="refused"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not store positions of {{ $labels.protocol }} trackers."
          action: Check its disk, and the subscriptions to topic:positions with `mooring queues`.

      # This compares with the recent peak, so it ends by itself half an hour after a lasting change.
      - alert: MooringTrackersGone
        expr: |
          sum by (protocol) (mooring_devices_connected{protocol!="kv"})
          < 0.5 * (max_over_time(sum by (protocol) (mooring_devices_connected{protocol!="kv"})[30m:1m]) >= 20)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Only {{ $value }} {{ $labels.protocol }} trackers are connected, under half as many as lately.
          action: Check the carrier, the APN and the listener's port. `mooring history NAME` says why a tracker left.

      # Noise is left out, because port scanners cause it.
      - alert: MooringFramesNotUnderstood
        expr: |
          sum by (protocol) (increase(mooring_devices_faults_total{kind=~"unknown|malformed"}[15m])) > 20
          > 0.1 * sum by (protocol) (increase(mooring_devices_positions_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Many frames of {{ $labels.protocol }} trackers are not understood.
          action: Find the trackers with `mooring receive topic:mooring/unknown`, and watch one with `mooring devices watch NAME`.
