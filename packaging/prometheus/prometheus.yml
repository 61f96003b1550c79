# A whole configuration for one node. Copy the parts that you need into your own.
global:
  scrape_interval: 15s
rule_files:
  - recording_rules.yml
  - alert_rules.yml
scrape_configs:
  - job_name: bpfpmu
    static_configs:
      - targets: ["127.0.0.1:9753"]
