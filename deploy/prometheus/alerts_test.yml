# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 15s

# Each case asks which alerts of one name fire. Samples are 15 s apart, so x40 is ten minutes.
tests:
  - name: a restart is no outage
    interval: 15s
    input_series:
      - {series: 'up{job="mooring",instance="login1"}', values: 1x3 0x40}
      - {series: 'up{job="mooring",instance="login2"}', values: 1x3 0x2 1x40}
      - {series: 'up{job="other",instance="db"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 1m45s, alertname: MooringServerDown}
      - eval_time: 3m
        alertname: MooringServerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: mooring, instance: login1}
            exp_annotations:
              summary: login1 does not answer Prometheus.
              action: Read its log, and start it again.

  - name: one balancer is enough
    interval: 15s
    input_series:
      - {series: 'mooring_balancer_servers{instance="a",role="login"}', values: 2x4 stale}
      - {series: 'mooring_balancer_servers{instance="b",role="login"}', values: 2x20 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: MooringNoBalancer}
      - eval_time: 6m
        alertname: MooringNoBalancer
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No balancer is up, so no terminal can start or fail over.
              action: Start a balancer. If one runs, check that Prometheus scrapes it.

  - name: one login server is enough
    interval: 15s
    input_series:
      - {series: 'mooring_balancer_servers{instance="lb",role="login"}', values: 2x3 1x7 0x7 2x20}
      - {series: 'mooring_balancer_servers{instance="lb",role="gateway"}', values: 1x3 0 1x22 0x10}
    alert_rule_test:
      - {eval_time: 2m45s, alertname: MooringNoLoginServer}
      - eval_time: 4m
        alertname: MooringNoLoginServer
        exp_alerts:
          - exp_labels: {severity: critical, instance: lb, role: login}
            exp_annotations:
              summary: Balancer lb has no login server to hand out.
              action: Start one. If they run, check their balancers setting, key and clock, and login.max-sessions.
      - {eval_time: 9m, alertname: MooringNoLoginServer}

  - name: a gateway may restart
    interval: 15s
    input_series:
      - {series: 'mooring_balancer_servers{instance="lb",role="login"}', values: 2x3 1x7 0x7 2x20}
      - {series: 'mooring_balancer_servers{instance="lb",role="gateway"}', values: 1x3 0 1x22 0x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: MooringNoGateway}
      - {eval_time: 4m, alertname: MooringNoGateway}
      - eval_time: 8m
        alertname: MooringNoGateway
        exp_alerts:
          - exp_labels: {severity: critical, instance: lb, role: gateway}
            exp_annotations:
              summary: Balancer lb has no gateway to hand out.
              action: Start it. If it runs, check its balancers setting, key and clock.

  - name: a storm shows while every login server is down
    interval: 15s
    input_series:
      - {series: 'mooring_login_sessions{instance="login1",kind="open"}', values: 1000x20 stale}
      - {series: 'mooring_balancer_retries_total', values: 0x20 1875+1875x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: MooringRetryStorm}
      - eval_time: 8m
        alertname: MooringRetryStorm
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Terminals retry 125 times a second.
              action: Check that the login servers run and that UDP reaches their advertised addresses; then see mooring_login_dropped_total.

  - name: a storm shows at the login servers alone
    interval: 15s
    input_series:
      - {series: 'mooring_login_sessions{instance="login1",kind="open"}', values: 1000x20}
      - {series: 'mooring_login_retried_requests_total{state="logging-in"}', values: 0+300x20}
      - {series: 'mooring_balancer_retries_total', values: 0x20}
    alert_rule_test:
      - eval_time: 4m
        alertname: MooringRetryStorm
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Terminals retry 20 times a second.
              action: Check that the login servers run and that UDP reaches their advertised addresses; then see mooring_login_dropped_total.

  - name: firewall probes and a large fleet's usual losses are no storm
    interval: 15s
    input_series:
      - {series: 'mooring_login_sessions{instance="login1",kind="open"}', values: 100000x20}
      - {series: 'mooring_login_retried_requests_total{state="detecting-firewall"}', values: 0+60000x20}
      - {series: 'mooring_login_retried_requests_total{state="heartbeating"}', values: 0+4500x20}
      - {series: 'mooring_balancer_retries_total', values: 0+150x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: MooringRetryStorm}

  - name: a few lost terminals are no storm
    interval: 15s
    input_series:
      - {series: 'mooring_login_sessions{instance="login1",kind="open"}', values: 10x20}
      - {series: 'mooring_balancer_retries_total', values: 0+6x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: MooringRetryStorm}

  - name: missed heartbeats count by their share, if there are enough
    interval: 15s
    input_series:
      - {series: 'mooring_login_heartbeats_total{instance="lossy"}', values: 0+1000x60}
      - {series: 'mooring_login_missed_heartbeats_total{instance="lossy"}', values: 0+250x60}
      - {series: 'mooring_login_heartbeats_total{instance="sound"}', values: 0+1000x60}
      - {series: 'mooring_login_missed_heartbeats_total{instance="sound"}', values: 0+20x60}
      - {series: 'mooring_login_heartbeats_total{instance="tiny"}', values: 0+1x60}
      - {series: 'mooring_login_missed_heartbeats_total{instance="tiny"}', values: 0+0.5x60}
    alert_rule_test:
      - {eval_time: 4m, alertname: MooringMissedHeartbeats}
      - eval_time: 12m
        alertname: MooringMissedHeartbeats
        exp_alerts:
          - exp_labels: {severity: warning, instance: lossy}
            exp_annotations:
              summary: lossy misses 25% as many heartbeats as it answers.
              action: Look for packet loss on the way to it, a full conntrack table, and UDP receive buffer errors (nstat -az UdpRcvbufErrors).

  - name: much of the fleet falls silent
    interval: 15s
    input_series:
      - {series: 'mooring_login_sessions{instance="login1",kind="open"}', values: 1000x40 600x40}
      - {series: 'mooring_login_logouts_total{instance="login1",reason="timeout"}', values: 0x40 400x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: MooringMassLogout}
      - eval_time: 12m
        alertname: MooringMassLogout
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 400 sessions ended in five minutes, over a quarter of the fleet.
              action: See the reason in mooring_login_logouts_total. For timeout, look for a network or carrier outage; for token_expired, issue new tokens.
      - {eval_time: 17m, alertname: MooringMassLogout}

  - name: an upgrade and everyday churn are no mass logout
    interval: 15s
    input_series:
      - {series: 'mooring_login_sessions{instance="login1",kind="open"}', values: 1000x60}
      - {series: 'mooring_login_logouts_total{instance="login1",reason="shutdown"}', values: 0x40 1000x20}
      - {series: 'mooring_login_logouts_total{instance="login1",reason="logout"}', values: 0+5x60}
    alert_rule_test:
      - {eval_time: 12m, alertname: MooringMassLogout}

  - name: a small fleet may go home
    interval: 15s
    input_series:
      - {series: 'mooring_login_sessions{instance="login1",kind="open"}', values: 10x40 0x20}
      - {series: 'mooring_login_logouts_total{instance="login1",reason="logout"}', values: 0x40 10x20}
    alert_rule_test:
      - {eval_time: 12m, alertname: MooringMassLogout}

  - name: a few terminals may well run on the router
    interval: 15s
    input_series:
      - {series: 'mooring_login_proxied_sessions{instance="login1"}', values: 80x60}
      - {series: 'mooring_login_proxied_sessions{instance="login2"}', values: 2x60}
    alert_rule_test:
      - {eval_time: 9m, alertname: MooringSourceAddressHidden}
      - eval_time: 11m
        alertname: MooringSourceAddressHidden
        exp_alerts:
          - exp_labels: {severity: warning, instance: login1}
            exp_annotations:
              summary: login1 sees 80 terminals at a router's address, so their NAT types are unknown.
              action: Remove the proxy or source NAT in front of it; see "Source addresses" in docs/deployment.md.

  - name: consumers are slow if they lose messages, are cut off or keep senders waiting
    interval: 15s
    input_series:
      - {series: 'mooring_gateway_dropped_total{instance="loses",reason="slow"}', values: 0+9x40}
      - {series: 'mooring_gateway_slow_links{instance="loses"}', values: 1x40}
      - {series: 'mooring_gateway_links_closed_total{instance="cuts",reason="slow"}', values: 0+1x40}
      - {series: 'mooring_gateway_slow_links{instance="waits"}', values: 3x40}
      - {series: 'mooring_gateway_dropped_total{instance="burst",reason="slow"}', values: 0x11 500x30}
      - {series: 'mooring_gateway_dropped_total{instance="burst",reason="nobody"}', values: 0+9x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: MooringSlowConsumers}
      - eval_time: 9m
        alertname: MooringSlowConsumers
        exp_alerts:
          - exp_labels: {severity: warning, instance: loses}
            exp_annotations:
              summary: Agents on loses do not keep up with their non-persistent messages.
              action: Speed their handlers up, narrow their selectors, or give them durable subscriptions, which lose nothing.
          - exp_labels: {severity: warning, instance: cuts}
            exp_annotations:
              summary: Agents on cuts do not keep up with their non-persistent messages.
              action: Speed their handlers up, narrow their selectors, or give them durable subscriptions, which lose nothing.
          - exp_labels: {severity: warning, instance: waits}
            exp_annotations:
              summary: Agents on waits do not keep up with their non-persistent messages.
              action: Speed their handlers up, narrow their selectors, or give them durable subscriptions, which lose nothing.

  - name: a backlog must be large and growing
    interval: 15s
    input_series:
      - {series: 'mooring_queue_messages{instance="grows"}', values: 20000+100x80}
      - {series: 'mooring_queue_messages{instance="rests"}', values: 900000x80}
      - {series: 'mooring_queue_messages{instance="drains"}', values: 900000-100x80}
      - {series: 'mooring_queue_messages{instance="small"}', values: 0+10x80}
    alert_rule_test:
      - {eval_time: 14m, alertname: MooringBacklogGrowing}
      - eval_time: 20m
        alertname: MooringBacklogGrowing
        exp_alerts:
          - exp_labels: {severity: warning, instance: grows}
            exp_annotations:
              summary: The backlog on grows has grown for 15 minutes, to 28k messages.
              action: Find the queue with `mooring queues`, and start or add consumers.

  - name: dead letters call until they are dealt with
    interval: 15s
    input_series:
      - {series: 'mooring_queue_dead_letters{instance="gateway"}', values: 0x7 3x20 0x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: MooringDeadLetters}
      - eval_time: 5m
        alertname: MooringDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, instance: gateway}
            exp_annotations:
              summary: gateway holds 3 dead letters.
              action: Read them with `mooring browse queue:dead-letters`, fix the consumer, and run `mooring queues replay`.
      - {eval_time: 8m, alertname: MooringDeadLetters}

  - name: webhooks fail for a moment, and later until they are repaired
    interval: 15s
    input_series:
      - {series: 'mooring_webhook_failing{instance="gateway"}', values: 1x7 0x7 2x19 0x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: MooringWebhookFailing}
      - eval_time: 8m
        alertname: MooringWebhookFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: gateway}
            exp_annotations:
              summary: gateway has 2 webhooks that keep failing.
              action: The gateway's log names the webhook and the cause. Repair its endpoint, and run `mooring queues replay` for any dead letters.
      - {eval_time: 10m, alertname: MooringWebhookFailing}

  - name: a queue is over half full for a moment, and later for good
    interval: 15s
    input_series:
      - {series: 'mooring_queue_half_full{instance="gateway"}', values: 1x7 0x7 2x40}
    alert_rule_test:
      - {eval_time: 6m, alertname: MooringQueueHalfFull}
      - eval_time: 10m
        alertname: MooringQueueHalfFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: gateway}
            exp_annotations:
              summary: gateway has 2 queues, durable subscriptions or MQTT sessions that are over half full.
              action: Find them with `mooring queues`. Start their consumers or clients, or delete those that are forgotten.

  - name: one full session is enough, and expired ones are not
    interval: 15s
    input_series:
      - {series: 'mooring_queue_sessions_ended_total{instance="gateway",reason="full"}', values: 0x7 1x40}
      - {series: 'mooring_queue_sessions_ended_total{instance="gateway",reason="expired"}', values: 0+5x48}
      - {series: 'mooring_queue_sessions_ended_total{instance="gateway",reason="deleted"}', values: 0+1x48}
    alert_rule_test:
      - {eval_time: 1m, alertname: MooringSessionsFull}
      - eval_time: 3m
        alertname: MooringSessionsFull
        exp_alerts:
          - exp_labels: {severity: critical, instance: gateway, reason: full}
            exp_annotations:
              summary: MQTT sessions on gateway have ended because they were full.
              action: Their messages are lost, and their clients must subscribe again. Find other large sessions with `mooring queues`. Raise the limits under queues.sessions, or queues.total-messages and queues.total-bytes.
      - {eval_time: 9m, alertname: MooringSessionsFull}

  - name: a token name reaches a quota
    interval: 15s
    input_series:
      - {series: 'mooring_queue_quota_reached_total{instance="gateway",quota="subscriptions"}', values: 0x7 1x40}
    alert_rule_test:
      - {eval_time: 1m, alertname: MooringQuotaReached}
      - eval_time: 3m
        alertname: MooringQuotaReached
        exp_alerts:
          - exp_labels: {severity: warning, instance: gateway, quota: subscriptions}
            exp_annotations:
              summary: A token name on gateway has reached its quota of subscriptions.
              action: Find its queues with `mooring queues`. Fix the client, or raise the setting under queues.quota.
      - {eval_time: 9m, alertname: MooringQuotaReached}

  - name: one send to a full queue is enough, and one to a wrong name is not
    interval: 15s
    input_series:
      - {series: 'mooring_queue_refused_total{instance="gateway",reason="queue_full"}', values: 0x7 1x40}
      - {series: 'mooring_queue_refused_total{instance="gateway",reason="nobody"}', values: 0+5x48}
    alert_rule_test:
      - {eval_time: 1m, alertname: MooringSendsRefused}
      - eval_time: 3m
        alertname: MooringSendsRefused
        exp_alerts:
          - exp_labels: {severity: critical, instance: gateway, reason: queue_full}
            exp_annotations:
              summary: gateway refuses sends, because a queue or durable subscription is full.
              action: Find it with `mooring queues`. Consume it, delete it if it is abandoned, or raise its limit in the queues settings.
      - {eval_time: 9m, alertname: MooringSendsRefused}

  - name: a disk is full, or was so between two scrapes
    interval: 15s
    input_series:
      - {series: 'mooring_gateway_disk_full{instance="full"}', values: 0x7 1x7 0x30}
      - {series: 'mooring_queue_refused_total{instance="full",reason="disk_full"}', values: 0x7 5x40}
      - {series: 'mooring_gateway_disk_full{instance="brink"}', values: 0x48}
      - {series: 'mooring_queue_refused_total{instance="brink",reason="disk_full"}', values: 0x7 1x40}
    alert_rule_test:
      - {eval_time: 1m, alertname: MooringDiskFull}
      - eval_time: 3m
        alertname: MooringDiskFull
        exp_alerts:
          - exp_labels: {severity: critical, instance: full}
            exp_annotations:
              summary: full is out of disk space, and refuses sends.
              action: Enlarge the volume, move old backups off it, or drain the queues. No stored message is lost.
          - exp_labels: {severity: critical, instance: brink}
            exp_annotations:
              summary: brink is out of disk space, and refuses sends.
              action: Enlarge the volume, move old backups off it, or drain the queues. No stored message is lost.
      - {eval_time: 9m, alertname: MooringDiskFull}

  - name: terminals that flap for long, on any gateway
    interval: 15s
    input_series:
      - {series: 'mooring_fleet_flapping{instance="a"}', values: 0x4 2x80}
      - {series: 'mooring_fleet_flapping{instance="b"}', values: 0x4 1x80}
    alert_rule_test:
      - {eval_time: 10m, alertname: MooringTerminalsFlapping}
      - eval_time: 18m
        alertname: MooringTerminalsFlapping
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 3 terminals keep losing their connections.
              action: Find them with `mooring who --where flapping`. `mooring history NAME` gives the reason for each end.

  - name: a group is dark across gateways, unlike one that is dark on one gateway or is very small
    interval: 15s
    input_series:
      - {series: 'mooring_fleet_group_terminals{instance="a",label="site",value="north"}', values: 5x40}
      - {series: 'mooring_fleet_group_terminals{instance="b",label="site",value="north"}', values: 5x40}
      - {series: 'mooring_fleet_group_online{instance="a",label="site",value="north"}', values: 5x4 1x36}
      - {series: 'mooring_fleet_group_online{instance="b",label="site",value="north"}', values: 5x4 0x36}
      - {series: 'mooring_fleet_group_terminals{instance="a",label="site",value="south"}', values: 5x40}
      - {series: 'mooring_fleet_group_terminals{instance="b",label="site",value="south"}', values: 5x40}
      - {series: 'mooring_fleet_group_online{instance="a",label="site",value="south"}', values: 5x40}
      - {series: 'mooring_fleet_group_online{instance="b",label="site",value="south"}', values: 0x40}
      - {series: 'mooring_fleet_group_terminals{instance="a",label="site",value="hut"}', values: 1x40}
      - {series: 'mooring_fleet_group_online{instance="a",label="site",value="hut"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: MooringGroupDark}
      - eval_time: 8m
        alertname: MooringGroupDark
        exp_alerts:
          - exp_labels: {severity: critical, label: site, value: north}
            exp_annotations:
              summary: Only 10% of the terminals with site=north are online.
              action: Check that group's power and network. `mooring who --where` shows why each terminal left.

  - name: history has dropped a record
    interval: 15s
    input_series:
      - {series: 'mooring_fleet_history_dropped_total{instance="gateway",cause="overflow"}', values: 0x7 1x40}
    alert_rule_test:
      - {eval_time: 1m, alertname: MooringHistoryDropped}
      - eval_time: 3m
        alertname: MooringHistoryDropped
        exp_alerts:
          - exp_labels: {severity: warning, instance: gateway, cause: overflow}
            exp_annotations:
              summary: "gateway has left records out of history or the audit trail: overflow."
              action: Check its disk and its cluster. docs/fleet.md explains each cause.
      - {eval_time: 9m, alertname: MooringHistoryDropped}

  - name: an SOS is open on any gateway, until it is acknowledged
    interval: 15s
    input_series:
      - {series: 'mooring_fleet_open_sos{instance="a"}', values: 0x7 1x8 0x20}
      - {series: 'mooring_fleet_open_sos{instance="b"}', values: 0x7 2x8 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: MooringOpenSOS}
      - eval_time: 3m
        alertname: MooringOpenSOS
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 3 trackers have an SOS that nobody has acknowledged.
              action: Find them in the console or with `mooring who --where sos`. Send help, and then acknowledge each.
      - {eval_time: 6m, alertname: MooringOpenSOS}

  - name: an alarm and a position were not stored
    interval: 15s
    input_series:
      - {series: 'mooring_devices_events_total{instance="gateway",protocol="gt06",outcome="published"}', values: 0+1x48}
      - {series: 'mooring_devices_events_total{instance="gateway",protocol="gt06",outcome="refused"}', values: 0x7 1x40}
      - {series: 'mooring_devices_positions_total{instance="gateway",protocol="gt06",outcome="published"}', values: 0+9x48}
      - {series: 'mooring_devices_positions_total{instance="gateway",protocol="gt06",outcome="refused"}', values: 0x7 1x40}
    alert_rule_test:
      - {eval_time: 1m, alertname: MooringAlarmsNotStored}
      - {eval_time: 1m, alertname: MooringPositionsNotStored}
      - eval_time: 3m
        alertname: MooringAlarmsNotStored
        exp_alerts:
          - exp_labels: {severity: critical, instance: gateway, protocol: gt06, outcome: refused}
            exp_annotations:
              summary: gateway could not store alarms of gt06 trackers.
              action: Check its disk, and the subscriptions to topic:mooring/events with `mooring queues`. Not every tracker repeats an alarm.
      - eval_time: 3m
        alertname: MooringPositionsNotStored
        exp_alerts:
          - exp_labels: {severity: warning, instance: gateway, protocol: gt06, outcome: refused}
            exp_annotations:
              summary: gateway could not store positions of gt06 trackers.
              action: Check its disk, and the subscriptions to topic:positions with `mooring queues`.
      - {eval_time: 9m, alertname: MooringAlarmsNotStored}

  - name: most trackers have gone, unlike those that moved to another gateway or were few
    interval: 1m
    input_series:
      - {series: 'mooring_devices_connected{instance="a",protocol="gt06"}', values: 100x4 30x40}
      - {series: 'mooring_devices_connected{instance="a",protocol="jt808"}', values: 100x4 0x40}
      - {series: 'mooring_devices_connected{instance="b",protocol="jt808"}', values: 0x4 100x40}
      - {series: 'mooring_devices_connected{instance="a",protocol="h02"}', values: 5x4 0x40}
    alert_rule_test:
      - {eval_time: 8m, alertname: MooringTrackersGone}
      - eval_time: 12m
        alertname: MooringTrackersGone
        exp_alerts:
          - exp_labels: {severity: critical, protocol: gt06}
            exp_annotations:
              summary: Only 30 gt06 trackers are connected, under half as many as lately.
              action: Check the carrier, the APN and the listener's port. `mooring history NAME` says why a tracker left.
      - {eval_time: 40m, alertname: MooringTrackersGone}

  - name: many frames are not understood, unlike noise or a few among many
    interval: 1m
    input_series:
      - {series: 'mooring_devices_faults_total{protocol="gt06",kind="unknown"}', values: 0+10x30}
      - {series: 'mooring_devices_positions_total{protocol="gt06",outcome="published"}', values: 0x30}
      - {series: 'mooring_devices_faults_total{protocol="jt808",kind="unknown"}', values: 0+10x30}
      - {series: 'mooring_devices_faults_total{protocol="jt808",kind="noise"}', values: 0+900x30}
      - {series: 'mooring_devices_positions_total{protocol="jt808",outcome="published"}', values: 0+1000x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: MooringFramesNotUnderstood}
      - eval_time: 25m
        alertname: MooringFramesNotUnderstood
        exp_alerts:
          - exp_labels: {severity: warning, protocol: gt06}
            exp_annotations:
              summary: Many frames of gt06 trackers are not understood.
              action: Find the trackers with `mooring receive topic:mooring/unknown`, and watch one with `mooring devices watch NAME`.
