# A job for a Prometheus inside the cluster, whose service account may list and watch pods.
scrape_configs:
  - job_name: opscope
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: opscope-metrics
        action: keep
      # The dashboard filters and groups by these two labels.
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
