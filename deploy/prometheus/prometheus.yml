global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts and the dashboard look for a job with "recmeter" in its name.
  - job_name: recmeter
    metrics_path: /metrics
    # For a daemon with --tls-cert, whose certificate names the target's host:
    # scheme: https
    # tls_config: {ca_file: /run/secrets/recmeter_ca}
    authorization:
      credentials_file: /run/secrets/recmeter_read_token
    static_configs:
      # One target for each daemon, at its --metrics-listen.
      - targets: ["recmeter:9551"]
