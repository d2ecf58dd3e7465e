global:
  scrape_interval: 5s # grafana/datasources.yaml repeats it.
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: opserve
    static_configs:
      - targets: ["opserve:8002"]
