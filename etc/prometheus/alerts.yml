# Example alerts for a scrape job named "reprise". Fit the thresholds to your queues.
groups:
  - name: reprise
    rules:
      - alert: RepriseDown
        expr: up{job="reprise"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: RepriseDiskFull
        expr: reprise_disk_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} takes no new messages, since its disk is full"

      - alert: RepriseDiskFilling
        expr: reprise_disk_used_ratio > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The journal's disk is {{ $value | humanizePercentage }} full"

      - alert: RepriseSlowDisk
        expr: histogram_quantile(0.99, rate(reprise_journal_sync_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One sync in a hundred takes {{ $value | humanizeDuration }} or longer"

      - alert: RepriseQueueDamaged
        expr: reprise_queue_damaged == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.queue }} is paused, since a message could not be read"

      - alert: RepriseOutage
        expr: reprise_queue_breaker_open == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Nearly every message of {{ $labels.queue }} fails"

      - alert: RepriseManyFailures
        expr: |
          sum without (outcome) (rate(reprise_queue_outcomes_total{outcome=~"fail|reject|lost"}[5m]))
            / sum without (outcome) (rate(reprise_queue_outcomes_total[5m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the deliveries of {{ $labels.queue }} fail"

      - alert: RepriseDeadLetters
        expr: increase(reprise_queue_dead_lettered_total{cause!="expired"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} has new dead letters ({{ $labels.cause }}); see reprise dlq list"

      - alert: RepriseDiscarding
        expr: increase(reprise_queue_discarded_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} has dropped messages that had nowhere to go"

      # Dead letters are meant to lie still, so their queues are left out.
      - alert: RepriseBacklogIsOld
        expr: reprise_queue_oldest_age_seconds > 900 unless reprise_queue_dead_letters > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message has waited in {{ $labels.queue }} for {{ $value | humanizeDuration }}"
