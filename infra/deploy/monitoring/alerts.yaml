# Prometheus alerting rules for the metrics of `--metrics-port`. docs/operations.md describes them.
groups:
  - name: unmoor
    rules:
      - alert: UnmoorWatcherAbsent
        expr: absent(unmoor_leader)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No unmoor watcher is being scraped.
          description: Without a watcher nothing is reconciled, and deletions that have teardown work wait.
      - alert: UnmoorNoLeader
        expr: max by (job, function, shard) (unmoor_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Every watcher of {{ $labels.function }} in shard {{ $labels.shard }} stands by.
          description: The replicas' logs say why none of them can take the Lease.
      - alert: UnmoorTeardownStuck
        expr: max by (function) (unmoor_teardown_oldest_seconds) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A deletion has waited over 30 minutes for {{ $labels.function }}.
          description: '"unmoor scan" finds what is stuck and why, and "unmoor explain KIND/NAME" follows one deletion.'
      - alert: UnmoorHotLoop
        expr: sum by (function) (unmoor_braked_objects) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} objects of {{ $labels.function }} are rate-limited because of a hot loop."
          description: The log entry "hot loop braked" names the object, and the field that keeps being written.
      - alert: UnmoorQueueBacklog
        expr: max by (function) (unmoor_queue_oldest_seconds) > 120
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Objects of {{ $labels.function }} wait over 2 minutes for their turn.
          description: The function is slow, or the watcher needs a higher --concurrency or more shards.
      - alert: UnmoorEventsFailing
        expr: |
          sum by (function) (rate(unmoor_events_total{outcome=~"error|reconcile.failed"}[5m]))
            / sum by (function) (rate(unmoor_events_total[5m])) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Most events for {{ $labels.function }} fail or get no reply.
          description: The watcher logs each failed pass, and the first failed delivery of an outage.
      - alert: UnmoorWatchFailing
        expr: max by (kind) (unmoor_watch_failing) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The watch of {{ $labels.kind }} is out of order.
          description: Changes to that kind are seen only at resync. The usual cause is a missing right to list or watch.
      - alert: UnmoorApiErrors
        expr: |
          sum by (job) (rate(unmoor_api_requests_total{code=~"429|5..|none"}[5m]))
            / sum by (job) (rate(unmoor_api_requests_total[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over a tenth of the API requests of {{ $labels.job }} are throttled, fail or get no answer.
          description: Look at the API server's health, and at its priority and fairness settings.
