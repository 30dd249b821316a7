# promtool test rules alerts_test.yaml
#
# Each rule must fire for the series named bad, and not for the one named good.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="flowd", instance="bad"}', values: 0x30 }
      - { series: 'up{job="flowd", instance="good"}', values: 1x30 }
    alert_rule_test:
      - alertname: FlowdDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: flowd, instance: bad, severity: critical }
            exp_annotations: { summary: "bad does not answer." }
  - interval: 1m
    input_series:
      - { series: 'flowd_ready{instance="bad"}', values: 0x30 }
      - { series: 'flowd_ready{instance="good"}', values: 1x30 }
    alert_rule_test:
      - alertname: FlowdNotReady
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations: { summary: "bad takes no messages. /readyz says why." }
  - interval: 1m
    input_series:
      - { series: 'flowd_disk_free_bytes{instance="bad"}', values: 400000000x30 }
      - { series: 'flowd_disk_size_bytes{instance="bad"}', values: 2000000000x30 }
      - { series: 'flowd_disk_free_bytes{instance="good"}', values: 1500000000x30 }
      - { series: 'flowd_disk_size_bytes{instance="good"}', values: 2000000000x30 }
    alert_rule_test:
      - alertname: FlowdDiskFilling
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: "The disk of bad is filling. Once it is nearly full, senders are refused." }
  - interval: 1m
    input_series:
      - { series: 'flowd_destination_oldest_age_seconds{destination="bad"}', values: 0+60x30 }
      - { series: 'flowd_destination_oldest_age_seconds{destination="good"}', values: 5x30 }
    alert_rule_test:
      - alertname: FlowdMessagesWaiting
        eval_time: 30m
        exp_alerts:
          - exp_labels: { destination: bad, severity: warning }
            exp_annotations: { summary: "A message has waited in bad for over 10 minutes." }
  - interval: 1m
    input_series:
      - { series: 'flowd_owner_state{state="backing_off", owner="bad"}', values: 1x30 }
      - { series: 'flowd_owner_state{state="backing_off", owner="good"}', values: 0x28 1 0 }
    alert_rule_test:
      - alertname: FlowdBackingOff
        eval_time: 30m
        exp_alerts:
          - exp_labels: { state: backing_off, owner: bad, severity: warning }
            exp_annotations: { summary: "bad waits for a dependency, or for room. flowd status names it." }
  - interval: 1m
    input_series:
      - { series: 'flowd_owner_dead_lettered_total{owner="bad"}', values: 0x25 1x4 }
      - { series: 'flowd_owner_dead_lettered_total{owner="good"}', values: 3x30 }
    alert_rule_test:
      - alertname: FlowdDeadLetters
        eval_time: 30m
        exp_alerts:
          - exp_labels: { owner: bad, severity: warning }
            exp_annotations: { summary: "bad has made dead letters." }
  - interval: 1m
    input_series:
      - { series: 'flowd_destination_dead_letters{destination="bad"}', values: 0x25 1x4 }
      - { series: 'flowd_destination_dead_letters{destination="good"}', values: 3x30 }
    alert_rule_test:
      - alertname: FlowdMessagesExpired
        eval_time: 30m
        exp_alerts:
          - exp_labels: { destination: bad, severity: warning }
            exp_annotations: { summary: "Messages have expired unconsumed in bad." }
  - interval: 1m
    input_series:
      - { series: 'flowd_owner_failures_total{owner="bad"}', values: 0+50x30 }
      - { series: 'flowd_owner_processed_total{owner="bad"}', values: 0+100x30 }
      - { series: 'flowd_owner_failures_total{owner="good"}', values: 0+1x30 }
      - { series: 'flowd_owner_processed_total{owner="good"}', values: 0+100x30 }
    alert_rule_test:
      - alertname: FlowdFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { owner: bad, severity: warning }
            exp_annotations: { summary: "Over a tenth of the runs of bad fail." }
  - interval: 1m
    input_series:
      - { series: 'flowd_plugin_restarts_total{plugin="bad"}', values: 0+1x30 }
      - { series: 'flowd_plugin_restarts_total{plugin="good"}', values: 0x25 1x4 }
    alert_rule_test:
      - alertname: FlowdPluginRestarting
        eval_time: 30m
        exp_alerts:
          - exp_labels: { plugin: bad, severity: warning }
            exp_annotations: { summary: "The plugin bad is down, or keeps restarting." }
  - interval: 1m
    input_series:
      - { series: 'flowd_timer_lateness_seconds_bucket{le="1", instance="bad"}', values: 0+50x30 }
      - { series: 'flowd_timer_lateness_seconds_bucket{le="10", instance="bad"}', values: 0+100x30 }
      - { series: 'flowd_timer_lateness_seconds_bucket{le="+Inf", instance="bad"}', values: 0+100x30 }
      - { series: 'flowd_timer_lateness_seconds_bucket{le="1", instance="good"}', values: 0+100x30 }
      - { series: 'flowd_timer_lateness_seconds_bucket{le="10", instance="good"}', values: 0+100x30 }
      - { series: 'flowd_timer_lateness_seconds_bucket{le="+Inf", instance="good"}', values: 0+100x30 }
    alert_rule_test:
      - alertname: FlowdTimersLate
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: "Timers on bad are over a second late. It may lack CPU." }
  - interval: 1m
    input_series:
      - { series: 'flowd_reload_failed{instance="bad"}', values: 1x30 }
      - { series: 'flowd_reload_failed{instance="good"}', values: 1x25 0x4 }
    alert_rule_test:
      - alertname: FlowdReloadFailed
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: "bad has refused its changed files, and may not start on them. flowd status says why." }
