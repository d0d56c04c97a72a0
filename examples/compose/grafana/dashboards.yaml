apiVersion: 1
providers:
  - { name: envoy-rls, type: file, options: { path: /etc/dashboards } }
