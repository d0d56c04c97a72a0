global: { scrape_interval: 5s, evaluation_interval: 5s }
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: envoy-rls
    static_configs: [{ targets: ["rls-1:8080", "rls-2:8080"] }]
  - job_name: envoy
    metrics_path: /stats/prometheus
    static_configs: [{ targets: ["envoy:9901"] }]
