# Values for the prometheus-adapter chart, which give the autoscaler each pod's mean queue time.
# It is in milliseconds, because the adapter keeps only three decimal places.
rules:
  custom:
    # Every pod has this series, even before its first request. An idle pod must report 0: the
    # autoscaler takes a missing value for a busy pod when it scales down.
    - seriesQuery: opserve_inflight_bytes{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: { resource: namespace }
          pod: { resource: pod }
      name: { matches: "^.*$", as: opserve_queue_milliseconds }
      metricsQuery: |
        1000 * sum by (<<.GroupBy>>) (rate(opserve_queue_duration_seconds_sum{<<.LabelMatchers>>}[1m]))
          / (sum by (<<.GroupBy>>) (rate(opserve_queue_duration_seconds_count{<<.LabelMatchers>>}[1m])) > 0)
        or 0 * sum by (<<.GroupBy>>) (opserve_inflight_bytes{<<.LabelMatchers>>})
