# `promtool test rules alerts.test.yaml`: each alert is quiet at first, and fires later.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tabletide_leader{instance="a"}', values: 1x9 0x20}
      - {series: 'tabletide_leader{instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: TabletideNoLeader, eval_time: 9m}
      - alertname: TabletideNoLeader
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No coordinator leads, so nothing commits"}
  - interval: 1m
    input_series:
      - {series: 'tabletide_workers', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: TabletideNoWorkers, eval_time: 9m}
      - alertname: TabletideNoWorkers
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No worker is connected"}
  - interval: 1m
    input_series:
      - {series: 'tabletide_paused', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: TabletidePaused, eval_time: 9m}
      - alertname: TabletidePaused
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Still paused after a restore"}
  - interval: 1m
    input_series:
      - {series: 'tabletide_stream_enabled{stream="shop/feed"}', values: 0x9 1x20}
      - {series: 'tabletide_stream_reading{stream="shop/feed"}', values: 0x30}
    alert_rule_test:
      - {alertname: TabletideStreamDown, eval_time: 9m}
      - alertname: TabletideStreamDown
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical, stream: shop/feed}
            exp_annotations: {summary: "shop/feed is not reading its source"}
  - interval: 1m
    input_series:
      - {series: 'tabletide_stream_batch_failures{stream="shop/feed"}', values: 0x9 2x20}
    alert_rule_test:
      - {alertname: TabletideStreamBlocked, eval_time: 9m}
      - alertname: TabletideStreamBlocked
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical, stream: shop/feed}
            exp_annotations: {summary: "A batch of shop/feed keeps failing"}
  - interval: 1m
    input_series:
      - {series: 'tabletide_stream_lag_seconds{stream="shop/feed"}', values: 200x9 400x20}
    alert_rule_test:
      - {alertname: TabletideStreamLagging, eval_time: 9m}
      - alertname: TabletideStreamLagging
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop/feed}
            exp_annotations: {summary: "shop/feed is over 5 minutes behind its source"}
  - interval: 1m
    input_series:
      - {series: 'tabletide_stream_retained_bytes{stream="shop/feed"}', values: 1e9x9 2e10x20}
    alert_rule_test:
      - {alertname: TabletideSourceLogGrowing, eval_time: 9m}
      - alertname: TabletideSourceLogGrowing
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop/feed}
            exp_annotations: {summary: "The source keeps over 10 GiB of log for shop/feed"}
  - interval: 1m
    input_series:
      - {series: 'tabletide_plans_total{function="shop/feed",outcome="failed"}', values: 0x19 1x10}
    alert_rule_test:
      - {alertname: TabletidePlansFailing, eval_time: 9m}
      - alertname: TabletidePlansFailing
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, function: shop/feed, outcome: failed}
            exp_annotations: {summary: "A plan of shop/feed failed"}
  - interval: 1m
    input_series:
      - {series: 'tabletide_failing_deliveries', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: TabletideDeliveryStuck, eval_time: 9m}
      - alertname: TabletideDeliveryStuck
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A committed plan has not reached its destination"}
  - interval: 1m
    input_series:
      - {series: 'tabletide_store_requests_total', values: 0+100x30}
      - {series: 'tabletide_store_failures_total', values: 0+1x9 10+50x20}
    alert_rule_test:
      - {alertname: TabletideStoreFailing, eval_time: 9m}
      - alertname: TabletideStoreFailing
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over a tenth of the requests to the store fail"}
  - interval: 1m
    input_series:
      - {series: 'tabletide_workers_lost_total', values: 0x4 1x4 4x20}
    alert_rule_test:
      - {alertname: TabletideWorkersDying, eval_time: 9m}
      - alertname: TabletideWorkersDying
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Workers keep going away without draining"}
