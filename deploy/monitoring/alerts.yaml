# Prometheus rules. docs/telemetry.md says what to do about each.
groups:
  - name: tabletide
    rules:
      - alert: TabletideNoLeader
        expr: max by (job) (tabletide_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No coordinator leads, so nothing commits"}

      - alert: TabletideNoWorkers
        expr: tabletide_workers == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No worker is connected"}

      - alert: TabletidePaused
        expr: tabletide_paused == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Still paused after a restore"}

      - alert: TabletideStreamDown
        expr: tabletide_stream_enabled == 1 and tabletide_stream_reading == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.stream }} is not reading its source"}

      - alert: TabletideStreamBlocked
        expr: tabletide_stream_batch_failures > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A batch of {{ $labels.stream }} keeps failing"}

      - alert: TabletideStreamLagging
        expr: tabletide_stream_lag_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.stream }} is over 5 minutes behind its source"}

      - alert: TabletideSourceLogGrowing
        expr: tabletide_stream_retained_bytes > 10 * 2^30
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The source keeps over 10 GiB of log for {{ $labels.stream }}"}

      - alert: TabletidePlansFailing
        expr: increase(tabletide_plans_total{outcome="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A plan of {{ $labels.function }} failed"}

      - alert: TabletideDeliveryStuck
        expr: tabletide_failing_deliveries > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A committed plan has not reached its destination"}

      - alert: TabletideStoreFailing
        expr: rate(tabletide_store_failures_total[5m]) / rate(tabletide_store_requests_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over a tenth of the requests to the store fail"}

      - alert: TabletideWorkersDying
        expr: increase(tabletide_workers_lost_total[30m]) >= 3
        labels: {severity: warning}
        annotations: {summary: "Workers keep going away without draining"}
