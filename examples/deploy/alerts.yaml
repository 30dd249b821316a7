# Prometheus rules for a job named flowd. The thresholds are a start: fit them to your flows.
groups:
  - name: flowd
    rules:
      - alert: FlowdDown
        expr: up{job="flowd"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: FlowdNotReady
        expr: flowd_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} takes no messages. /readyz says why."

      - alert: FlowdReloadFailed
        expr: flowd_reload_failed == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has refused its changed files, and may not start on them. flowd status says why."

      - alert: FlowdDiskFilling
        expr: |
          flowd_disk_free_bytes < 0.15 * flowd_disk_size_bytes
            or (flowd_disk_free_bytes < 512 * 1024 * 1024 and flowd_disk_free_bytes < flowd_disk_size_bytes / 2)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.instance }} is filling. Once it is nearly full, senders are refused."

      - alert: FlowdMessagesWaiting
        expr: flowd_destination_oldest_age_seconds > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message has waited in {{ $labels.destination }} for over 10 minutes."

      - alert: FlowdBackingOff
        # An average, so that a dependency that comes and goes is caught too.
        expr: avg_over_time(flowd_owner_state{state="backing_off"}[5m]) > 0.8
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.owner }} waits for a dependency, or for room. flowd status names it."

      - alert: FlowdDeadLetters
        expr: increase(flowd_owner_dead_lettered_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.owner }} has made dead letters."

      - alert: FlowdMessagesExpired
        expr: delta(flowd_destination_dead_letters[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages have expired unconsumed in {{ $labels.destination }}."

      - alert: FlowdFailing
        expr: |
          rate(flowd_owner_failures_total[5m])
            / (rate(flowd_owner_failures_total[5m]) + rate(flowd_owner_processed_total[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over a tenth of the runs of {{ $labels.owner }} fail."

      - alert: FlowdPluginRestarting
        expr: increase(flowd_plugin_restarts_total[10m]) > 3 or flowd_plugin_processes == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The plugin {{ $labels.plugin }} is down, or keeps restarting."

      - alert: FlowdTimersLate
        expr: histogram_quantile(0.99, rate(flowd_timer_lateness_seconds_bucket[10m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Timers on {{ $labels.instance }} are over a second late. It may lack CPU."
