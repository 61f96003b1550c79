# These need recording_rules.yml, and BpfpmuDown a scrape job named bpfpmu.
groups:
  - name: bpfpmu.alerts
    rules:
      - alert: BpfpmuDown
        expr: up{job="bpfpmu"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "bpfpmu on {{ $labels.instance }} cannot be scraped."
      - alert: BpfpmuNotCounting
        expr: rate(bpfpmu_counted_seconds_total[5m]) == 0 and max_over_time(bpfpmu_paused[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "bpfpmu on {{ $labels.instance }} is not paused, but ends no intervals."
      - alert: BpfpmuPausedForLong
        expr: bpfpmu_paused == 1
        for: 2d
        labels: {severity: info}
        annotations:
          summary: "bpfpmu on {{ $labels.instance }} has been paused for two days. Did an epilog fail?"
      - alert: BpfpmuLowCoverage
        expr: avg_over_time(bpfpmu_coverage_ratio[5m]) < 0.1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.event }} on {{ $labels.instance }} seldom holds a counter. Count fewer events."
      - alert: BpfpmuLosingAttribution
        expr: rate(bpfpmu_unattributed_slices_total[5m]) > 0 or rate(bpfpmu_failed_reads_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "bpfpmu on {{ $labels.instance }} fails to read counters, or to tell whose they are."
      - alert: BpfpmuSeriesCapReached
        expr: rate(bpfpmu_folded_rows_total[5m]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "bpfpmu on {{ $labels.instance }} adds cgroups to other. Raise --max-series."
      - alert: BpfpmuHistoryFailing
        expr: rate(bpfpmu_history_lost_intervals_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "bpfpmu on {{ $labels.instance }} cannot write its history. Is the disk full?"
      - alert: BpfpmuCostly
        expr: instance:bpfpmu_overhead:ratio_rate5m > 0.02
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "bpfpmu takes {{ $value | humanizePercentage }} of the CPUs of {{ $labels.instance }}."
      - alert: BpfpmuIpcDropped
        expr: |
          namespace_container:bpfpmu_instructions_per_cycle:ratio_rate5m
          < 0.7 * avg_over_time(namespace_container:bpfpmu_instructions_per_cycle:ratio_rate5m[6h] offset 1h)
          and ignoring (event) namespace_container:bpfpmu_events:rate5m{event="cycles"} > 1e9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.container }} is busy, and does 30% less per cycle than before."
