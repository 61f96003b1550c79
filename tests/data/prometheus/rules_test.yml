# For 'promtool test rules'.
rule_files:
  - ../../../packaging/prometheus/recording_rules.yml
  - ../../../packaging/prometheus/alert_rules.yml
evaluation_interval: 5m
tests:
  # A busy replica with an IPC of 1 and a quiet one with 5 come to 1.5, where their mean is 3. A
  # paused node has no rate, and is not reported as stuck.
  - interval: 1m
    input_series:
      - {series: 'bpfpmu_counted_seconds_total{instance="a"}', values: 0+60x20}
      - {series: 'bpfpmu_counted_seconds_total{instance="b"}', values: 0+60x20}
      - {series: 'bpfpmu_counted_seconds_total{instance="paused"}', values: 9+0x20}
      - {series: 'bpfpmu_counted_seconds_total{instance="stuck"}', values: 9+0x20}
      - {series: 'bpfpmu_paused{instance="paused"}', values: 1+0x20}
      - {series: 'bpfpmu_paused{instance="stuck"}', values: 0+0x20}
      - {series: 'bpfpmu_events_total{instance="a",pod="a",container="app",event="cycles"}', values: 0+420x20}
      - {series: 'bpfpmu_events_total{instance="a",pod="a",container="app",event="instructions"}', values: 0+420x20}
      - {series: 'bpfpmu_events_total{instance="b",pod="b",container="app",event="cycles"}', values: 0+60x20}
      - {series: 'bpfpmu_events_total{instance="b",pod="b",container="app",event="instructions"}', values: 0+300x20}
      - {series: 'bpfpmu_events_total{instance="paused",pod="c",container="db",event="cycles"}', values: 5+0x20}
    promql_expr_test:
      - expr: sum by (container) (namespace_container:bpfpmu_instructions_per_cycle:ratio_rate5m)
        eval_time: 10m
        exp_samples: [{labels: '{container="app"}', value: 1.5}]
      - expr: workload:bpfpmu_events:rate5m{container="db"}
        eval_time: 10m
        exp_samples: []
    alert_rule_test:
      - alertname: BpfpmuNotCounting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: stuck, severity: warning}
            exp_annotations: {summary: "bpfpmu on stuck is not paused, but ends no intervals."}

  # After three hours, a busy container's IPC falls from 2 to 1.
  - interval: 1m
    input_series:
      - {series: bpfpmu_counted_seconds_total, values: 0+60x220}
      - {series: 'bpfpmu_events_total{namespace="shop",container="app",event="cycles"}', values: 0+1e11x220}
      - {series: 'bpfpmu_events_total{namespace="shop",container="app",event="instructions"}', values: 0+2e11x179 3.6e13+1e11x40}
    alert_rule_test:
      - {alertname: BpfpmuIpcDropped, eval_time: 175m, exp_alerts: []}
      - alertname: BpfpmuIpcDropped
        eval_time: 210m
        exp_alerts:
          - exp_labels: {namespace: shop, container: app, severity: info}
            exp_annotations: {summary: "shop/app is busy, and does 30% less per cycle than before."}
