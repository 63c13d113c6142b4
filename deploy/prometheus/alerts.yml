# Alerts for Tensorkeep. docs/reference/operations.md says what to do for each.
# Rules on series that every program has look for "tensorkeep" in the job's name.

groups:
  - name: tensorkeep-availability
    rules:
      - alert: TensorkeepDown
        expr: up{job=~".*tensorkeep.*"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          runbook: docs/reference/operations.md#tensorkeepdown

      - alert: TensorkeepMissing
        expr: absent(up{job=~".*tensorkeep.*"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus has no Tensorkeep server to scrape."
          runbook: docs/reference/operations.md#tensorkeepmissing

      - alert: TensorkeepNotReady
        expr: tensorkeep_ready == 0 unless tensorkeep_catalog_damaged == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has been starting or stopping for ten minutes."
          runbook: docs/reference/operations.md#tensorkeepnotready

      - alert: TensorkeepRestarting
        expr: changes(process_start_time_seconds{job=~".*tensorkeep.*"}[30m]) >= 3
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has restarted three times in half an hour."
          runbook: docs/reference/operations.md#tensorkeeprestarting

      - alert: TensorkeepOverloaded
        expr: |
          sum without (reason) (rate(tensorkeep_failures_total{reason="OVERLOADED"}[5m]))
          / sum without (method, code) (rate(tensorkeep_calls_total[5m])) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} tells more than 5% of calls to try again."
          runbook: docs/reference/operations.md#tensorkeepoverloaded

      - alert: TensorkeepDeviceFull
        expr: sum without (reason) (increase(tensorkeep_failures_total{reason="DEVICE_FULL"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} had no room in a cache for a pin, an attachment or a push."
          runbook: docs/reference/operations.md#tensorkeepdevicefull

      - alert: TensorkeepOutOfDescriptors
        expr: process_open_fds{job=~".*tensorkeep.*"} / process_max_fds > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has used 80% of its file descriptors."
          runbook: docs/reference/operations.md#tensorkeepoutofdescriptors

  - name: tensorkeep-storage
    rules:
      - alert: TensorkeepCatalogDamaged
        expr: tensorkeep_catalog_damaged == 1
        labels:
          severity: critical
        annotations:
          summary: "The catalog of {{ $labels.instance }} is damaged or missing, and takes no writes."
          runbook: docs/reference/operations.md#tensorkeepcatalogdamaged

      - alert: TensorkeepJournalBehind
        expr: tensorkeep_journal_lag_seconds > 10 or tensorkeep_journal_complete == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "If the catalog of {{ $labels.instance }} were lost, a recovery would miss changes."
          runbook: docs/reference/operations.md#tensorkeepjournalbehind

      - alert: TensorkeepCatalogFailing
        expr: |
          (tensorkeep_catalog_readable == 0 or tensorkeep_catalog_writable == 0)
          unless tensorkeep_catalog_damaged == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot read or write its catalog."
          runbook: docs/reference/operations.md#tensorkeepcatalogfailing

      - alert: TensorkeepDamagedData
        expr: |
          tensorkeep_damaged_chunks > 0
          or sum without (reason) (increase(tensorkeep_failures_total{reason="DAMAGED_DATA"}[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has found damaged data."
          runbook: docs/reference/operations.md#tensorkeepdamageddata

      - alert: TensorkeepIoErrors
        expr: sum without (reason) (increase(tensorkeep_failures_total{reason="IO_ERROR"}[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "Calls to {{ $labels.instance }} fail with errors of its storage."
          runbook: docs/reference/operations.md#tensorkeepioerrors

      - alert: TensorkeepS3Failing
        expr: |
          rate(tensorkeep_s3_failures_total[5m])
          / sum without (verb) (rate(tensorkeep_s3_requests_total[5m])) > 0.2
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Over a fifth of the requests from {{ $labels.instance }} to S3 fail."
          runbook: docs/reference/operations.md#tensorkeeps3failing

      - alert: TensorkeepDiskFull
        expr: |
          (tensorkeep_disk_free_bytes <= tensorkeep_disk_reserve_bytes and tensorkeep_disk_size_bytes > 0)
          or sum without (reason) (increase(tensorkeep_failures_total{reason="DISK_FULL"}[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} refuses writes for lack of space."
          runbook: docs/reference/operations.md#tensorkeepdiskfull

      - alert: TensorkeepDiskFilling
        expr: |
          (tensorkeep_disk_free_bytes - tensorkeep_disk_reserve_bytes) / tensorkeep_disk_size_bytes < 0.1
          or (
            tensorkeep_disk_free_bytes / tensorkeep_disk_size_bytes < 0.4
            and predict_linear(tensorkeep_disk_free_bytes[6h], 24 * 3600) < tensorkeep_disk_reserve_bytes
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The disk of {{ $labels.instance }} is nearly full, or will be full within a day."
          runbook: docs/reference/operations.md#tensorkeepdiskfilling

      - alert: TensorkeepSlowSyncs
        expr: histogram_quantile(0.9, rate(tensorkeep_sync_duration_seconds_bucket[5m])) > 3
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "On {{ $labels.instance }}, a tenth of {{ $labels.target }} syncs take over 3 seconds."
          runbook: docs/reference/operations.md#tensorkeepslowsyncs

      - alert: TensorkeepNearQuota
        expr: |
          tensorkeep_namespaces_near_quota > 0
          or sum without (reason) (increase(tensorkeep_failures_total{reason="QUOTA_EXCEEDED"}[30m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A namespace on {{ $labels.instance }} is at or near its quota."
          runbook: docs/reference/operations.md#tensorkeepnearquota

  - name: tensorkeep-upkeep
    rules:
      - alert: TensorkeepCollectionHeld
        expr: tensorkeep_collection_held == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} frees no space until its catalog is confirmed."
          runbook: docs/reference/operations.md#tensorkeepcollectionheld

      - alert: TensorkeepCollectionFailing
        expr: |
          increase(tensorkeep_collection_failures_total[30m]) > 0
          and increase(tensorkeep_collections_total[30m]) == 0
          unless tensorkeep_collection_held == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Every collection on {{ $labels.instance }} fails."
          runbook: docs/reference/operations.md#tensorkeepcollectionfailing

      - alert: TensorkeepScrubOverdue
        expr: |
          time() - (
            tensorkeep_last_scrub_timestamp_seconds > 0
            or (process_start_time_seconds and tensorkeep_last_scrub_timestamp_seconds)
          ) > 2 * tensorkeep_scrub_interval_seconds
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The scrub of {{ $labels.instance }} has not ended a pass for two intervals."
          runbook: docs/reference/operations.md#tensorkeepscruboverdue

      - alert: TensorkeepNoBackup
        # A catalog in PostgreSQL has no size here, and is backed up elsewhere.
        expr: |
          tensorkeep_last_backup_timestamp_seconds == 0 and tensorkeep_versions > 0
          unless tensorkeep_catalog_bytes == 0
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} holds versions, and has never been backed up."
          runbook: docs/reference/operations.md#tensorkeepnobackup

      - alert: TensorkeepBackupOld
        expr: time() - (tensorkeep_last_backup_timestamp_seconds > 0) > 36 * 3600
        labels:
          severity: warning
        annotations:
          summary: "The last backup of {{ $labels.instance }} is over 36 hours old."
          runbook: docs/reference/operations.md#tensorkeepbackupold

  - name: tensorkeep-security
    rules:
      - alert: TensorkeepReloadFailing
        expr: tensorkeep_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refuses the changed {{ $labels.setting }}, and keeps what it had."
          runbook: docs/reference/operations.md#tensorkeepreloadfailing

      - alert: TensorkeepCertificateExpiring
        expr: tensorkeep_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within a week."
          runbook: docs/reference/operations.md#tensorkeepcertificateexpiring

      - alert: TensorkeepCallsDenied
        expr: |
          sum without (reason) (
            rate(tensorkeep_failures_total{reason=~"UNAUTHENTICATED|PERMISSION_DENIED"}[5m])
          ) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps refusing calls for their tokens."
          runbook: docs/reference/operations.md#tensorkeepcallsdenied
