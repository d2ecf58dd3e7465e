# These expect the scrape job to be called opserve.
groups:
  - name: opserve
    rules:
      - alert: OpserveDown
        expr: up{job="opserve"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: OpserveMissing
        expr: absent(up{job="opserve"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus finds no replica to scrape.

      - alert: OpserveDeviceDown
        expr: opserve_device_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.device }} is out of service on {{ $labels.instance }}."

      # A caller's mistakes, such as INVALID_ARGUMENT, are no fault of the server.
      - alert: OpserveFailing
        expr: |
          sum without (model, code) (
            rate(opserve_requests_total{code=~"UNAVAILABLE|DEADLINE_EXCEEDED|INTERNAL|UNKNOWN"}[5m])
          ) / sum without (model, code) (rate(opserve_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of requests."

      - alert: OpserveQueueing
        expr: |
          histogram_quantile(
            0.99, sum without (model) (rate(opserve_queue_duration_seconds_bucket[5m]))
          ) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            1% of requests wait over {{ $value | humanizeDuration }} for a device on
            {{ $labels.instance }}.
