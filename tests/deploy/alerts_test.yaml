# For `promtool test rules`. Replica a is the one in trouble, and b the one that must stay quiet.
rule_files: [../../deploy/monitoring/alerts.yaml]

tests:
  - name: a replica that stays down, but not one that restarts
    interval: 1m
    input_series:
      - { series: 'up{job="opserve", instance="a"}', values: 1 0x10 }
      - { series: 'up{job="opserve", instance="b"}', values: 1 0 1x9 }
      - { series: 'up{job="other", instance="b"}', values: 0x11 }
    alert_rule_test:
      - { alertname: OpserveDown, eval_time: 2m }
      - alertname: OpserveDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: opserve, instance: a }
            exp_annotations: { summary: a does not answer scrapes. }
      - { alertname: OpserveMissing, eval_time: 10m }

  - name: no replica at all
    interval: 1m
    input_series:
      - { series: 'up{job="opserve", instance="a"}', values: 1 stale }
    alert_rule_test:
      - { alertname: OpserveMissing, eval_time: 5m }
      - alertname: OpserveMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: opserve }
            exp_annotations: { summary: Prometheus finds no replica to scrape. }

  - name: a device that stays down, but not one that comes back
    interval: 1m
    input_series:
      - { series: 'opserve_device_up{instance="a", device="H100"}', values: 1 0x5 }
      - { series: 'opserve_device_up{instance="b", device="H100"}', values: 1 0 1x4 }
    alert_rule_test:
      - { alertname: OpserveDeviceDown, eval_time: 2m }
      - alertname: OpserveDeviceDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, device: H100 }
            exp_annotations: { summary: H100 is out of service on a. }

  - name: the server's failures, but not callers' mistakes, a few failures or an idle server
    interval: 1m
    input_series:
      - { series: 'opserve_requests_total{instance="a", code="OK"}', values: 0+980x20 }
      - { series: 'opserve_requests_total{instance="a", code="UNAVAILABLE"}', values: 0+10x20 }
      - { series: 'opserve_requests_total{instance="a", code="INTERNAL"}', values: 0+10x20 }
      - { series: 'opserve_requests_total{instance="b", code="OK"}', values: 0+500x20 }
      - { series: 'opserve_requests_total{instance="b", code="NOT_FOUND"}', values: 0+500x20 }
      - { series: 'opserve_requests_total{instance="b", code="UNAVAILABLE"}', values: 0+9x20 }
      - { series: 'opserve_requests_total{instance="idle", code="UNAVAILABLE"}', values: 7x20 }
    alert_rule_test:
      - { alertname: OpserveFailing, eval_time: 5m }
      - alertname: OpserveFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: a fails 2% of requests. }

  - name: a long wait for 2% of requests, but not for 0.5%
    interval: 1m
    input_series:
      - { series: 'opserve_queue_duration_seconds_bucket{instance="a", le="0.1"}', values: 0+980x20 }
      - { series: 'opserve_queue_duration_seconds_bucket{instance="a", le="0.25"}', values: 0+1000x20 }
      - { series: 'opserve_queue_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x20 }
      - { series: 'opserve_queue_duration_seconds_bucket{instance="b", le="0.1"}', values: 0+995x20 }
      - { series: 'opserve_queue_duration_seconds_bucket{instance="b", le="0.25"}', values: 0+1000x20 }
      - { series: 'opserve_queue_duration_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x20 }
    alert_rule_test:
      - { alertname: OpserveQueueing, eval_time: 10m }
      - alertname: OpserveQueueing
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: 1% of requests wait over 175ms for a device on a. }
