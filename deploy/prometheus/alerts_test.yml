# promtool test rules alerts_test.yml
# Each instance is named for its case. A check lists all on which the alert fires.

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: TensorkeepDown
    interval: 1m
    input_series:
      - series: 'up{instance="down", job="tensorkeep"}'
        values: 1 0x10
      - series: 'up{instance="restarted", job="tensorkeep"}'
        values: 1 1 1 0 1x10
      - series: 'up{instance="another-program", job="node"}'
        values: 0x10
    promql_expr_test:
      - eval_time: 2m
        expr: &Down count by (instance) (ALERTS{alertname="TensorkeepDown", alertstate="firing"})
        exp_samples: []
      - eval_time: 3m
        expr: *Down
        exp_samples:
          - { labels: '{instance="down"}', value: 1 }

  - name: TensorkeepMissing
    interval: 1m
    input_series:
      - series: 'up{instance="removed", job="tensorkeep"}'
        values: 1x10 stale
      - series: 'up{instance="another-program", job="node"}'
        values: 1x20
    promql_expr_test:
      - eval_time: 10m
        expr: &Missing count by (instance) (ALERTS{alertname="TensorkeepMissing", alertstate="firing"})
        exp_samples: []
      - eval_time: 20m
        expr: *Missing
        exp_samples:
          - { labels: '{}', value: 1 }

  - name: TensorkeepNotReady
    interval: 1m
    input_series:
      - series: 'tensorkeep_ready{instance="stuck"}'
        values: 0x20
      - series: 'tensorkeep_ready{instance="started"}'
        values: 0x5 1x15
      - series: 'tensorkeep_ready{instance="damaged"}'
        values: 0x20
      - series: 'tensorkeep_catalog_damaged{instance="damaged"}'
        values: 1x20
    promql_expr_test:
      - eval_time: 5m
        expr: &NotReady count by (instance) (ALERTS{alertname="TensorkeepNotReady", alertstate="firing"})
        exp_samples: []
      - eval_time: 10m
        expr: *NotReady
        exp_samples:
          - { labels: '{instance="stuck"}', value: 1 }

  - name: TensorkeepRestarting
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{instance="looping", job="tensorkeep"}'
        values: 0 60 120 180x60
      - series: 'process_start_time_seconds{instance="upgraded", job="tensorkeep"}'
        values: 0 60x62
      - series: 'process_start_time_seconds{instance="another-program", job="node"}'
        values: 0+60x60
    promql_expr_test:
      - eval_time: 5m
        expr: &Restarting count by (instance) (ALERTS{alertname="TensorkeepRestarting", alertstate="firing"})
        exp_samples:
          - { labels: '{instance="looping"}', value: 1 }
      - eval_time: 40m
        expr: *Restarting
        exp_samples: []

  - name: TensorkeepOverloaded
    interval: 1m
    input_series:
      - series: 'tensorkeep_failures_total{instance="busy", reason="OVERLOADED"}'
        values: 0+10x30
      - series: 'tensorkeep_calls_total{instance="busy", method="Write", code="OK"}'
        values: 0+100x30
      - series: 'tensorkeep_failures_total{instance="burst", reason="OVERLOADED"}'
        values: 0 50 100x28
      - series: 'tensorkeep_calls_total{instance="burst", method="Write", code="OK"}'
        values: 0+100x30
      - series: 'tensorkeep_failures_total{instance="rare", reason="OVERLOADED"}'
        values: 0+1x30
      - series: 'tensorkeep_calls_total{instance="rare", method="Write", code="OK"}'
        values: 0+100x30
      - series: 'tensorkeep_failures_total{instance="full-disk", reason="DISK_FULL"}'
        values: 0+10x30
      - series: 'tensorkeep_calls_total{instance="full-disk", method="Write", code="OK"}'
        values: 0+100x30
    promql_expr_test:
      - eval_time: 10m
        expr: &Overloaded count by (instance) (ALERTS{alertname="TensorkeepOverloaded", alertstate="firing"})
        exp_samples: []
      - eval_time: 20m
        expr: *Overloaded
        exp_samples:
          - { labels: '{instance="busy"}', value: 1 }

  - name: TensorkeepDeviceFull
    interval: 1m
    input_series:
      - series: 'tensorkeep_failures_total{instance="full", reason="DEVICE_FULL"}'
        values: 0 0 1x30
      - series: 'tensorkeep_failures_total{instance="fine", reason="DEVICE_FULL"}'
        values: 0x30
    promql_expr_test:
      - eval_time: 5m
        expr: &DeviceFull count by (instance) (ALERTS{alertname="TensorkeepDeviceFull", alertstate="firing"})
        exp_samples:
          - { labels: '{instance="full"}', value: 1 }
      - eval_time: 20m
        expr: *DeviceFull
        exp_samples: []

  - name: TensorkeepOutOfDescriptors
    interval: 1m
    input_series:
      - series: 'process_open_fds{instance="crowded", job="tensorkeep"}'
        values: 900x10
      - series: 'process_max_fds{instance="crowded", job="tensorkeep"}'
        values: 1024x10
      - series: 'process_open_fds{instance="fine", job="tensorkeep"}'
        values: 700x10
      - series: 'process_max_fds{instance="fine", job="tensorkeep"}'
        values: 1024x10
      - series: 'process_open_fds{instance="another-program", job="node"}'
        values: 900x10
      - series: 'process_max_fds{instance="another-program", job="node"}'
        values: 1024x10
    promql_expr_test:
      - eval_time: 4m
        expr: &OutOfDescriptors count by (instance) (ALERTS{alertname="TensorkeepOutOfDescriptors", alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: *OutOfDescriptors
        exp_samples:
          - { labels: '{instance="crowded"}', value: 1 }

  - name: TensorkeepCatalogDamaged
    interval: 1m
    input_series:
      - series: 'tensorkeep_catalog_damaged{instance="damaged"}'
        values: 0 0 1x3
      - series: 'tensorkeep_catalog_damaged{instance="sound"}'
        values: 0x5
    promql_expr_test:
      - eval_time: 1m
        expr: &CatalogDamaged count by (instance) (ALERTS{alertname="TensorkeepCatalogDamaged", alertstate="firing"})
        exp_samples: []
      - eval_time: 2m
        expr: *CatalogDamaged
        exp_samples:
          - { labels: '{instance="damaged"}', value: 1 }

  - name: TensorkeepJournalBehind
    interval: 1m
    input_series:
      - series: 'tensorkeep_journal_lag_seconds{instance="stuck"}'
        values: 11+60x20
      - series: 'tensorkeep_journal_lag_seconds{instance="busy"}'
        values: 2x20
      - series: 'tensorkeep_journal_complete{instance="no room"}'
        values: 0x20
      - series: 'tensorkeep_journal_complete{instance="upgraded"}'
        values: 0x5 1x15
    promql_expr_test:
      - eval_time: 14m
        expr: &JournalBehind count by (instance) (ALERTS{alertname="TensorkeepJournalBehind", alertstate="firing"})
        exp_samples: []
      - eval_time: 16m
        expr: *JournalBehind
        exp_samples:
          - { labels: '{instance="stuck"}', value: 1 }
          - { labels: '{instance="no room"}', value: 1 }

  - name: TensorkeepCatalogFailing
    interval: 1m
    input_series:
      - series: 'tensorkeep_catalog_writable{instance="damaged"}'
        values: 0x5
      - series: 'tensorkeep_catalog_damaged{instance="damaged"}'
        values: 1x5
      - series: 'tensorkeep_catalog_damaged{instance="read-only"}'
        values: 0x5
      - series: 'tensorkeep_catalog_readable{instance="unreadable"}'
        values: 0x5
      - series: 'tensorkeep_catalog_writable{instance="unreadable"}'
        values: 0x5
      - series: 'tensorkeep_catalog_readable{instance="read-only"}'
        values: 1x5
      - series: 'tensorkeep_catalog_writable{instance="read-only"}'
        values: 0x5
      - series: 'tensorkeep_catalog_readable{instance="hiccup"}'
        values: 1x5
      - series: 'tensorkeep_catalog_writable{instance="hiccup"}'
        values: 1 0 1x3
    promql_expr_test:
      - eval_time: 1m
        expr: &CatalogFailing count by (instance) (ALERTS{alertname="TensorkeepCatalogFailing", alertstate="firing"})
        exp_samples: []
      - eval_time: 3m
        expr: *CatalogFailing
        exp_samples:
          - { labels: '{instance="unreadable"}', value: 1 }
          - { labels: '{instance="read-only"}', value: 1 }

  - name: TensorkeepDamagedData
    interval: 1m
    input_series:
      - series: 'tensorkeep_damaged_chunks{instance="marked"}'
        values: 0 2x30
      - series: 'tensorkeep_damaged_chunks{instance="healed"}'
        values: 0 2x10 0x20
      - series: 'tensorkeep_failures_total{instance="manifest", reason="DAMAGED_DATA"}'
        values: 0 0 1x30
      - series: 'tensorkeep_failures_total{instance="bad-push", reason="DAMAGED_FILE"}'
        values: 0+1x30
    promql_expr_test:
      - eval_time: 0m
        expr: &DamagedData count by (instance) (ALERTS{alertname="TensorkeepDamagedData", alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: *DamagedData
        exp_samples:
          - { labels: '{instance="marked"}', value: 1 }
          - { labels: '{instance="healed"}', value: 1 }
          - { labels: '{instance="manifest"}', value: 1 }
      - eval_time: 20m
        expr: *DamagedData
        exp_samples:
          - { labels: '{instance="marked"}', value: 1 }

  - name: TensorkeepIoErrors
    interval: 1m
    input_series:
      - series: 'tensorkeep_failures_total{instance="failing", reason="IO_ERROR"}'
        values: 0 0 1x30
      - series: 'tensorkeep_failures_total{instance="restarted", reason="IO_ERROR"}'
        values: 7 0x30
    promql_expr_test:
      - eval_time: 5m
        expr: &IoErrors count by (instance) (ALERTS{alertname="TensorkeepIoErrors", alertstate="firing"})
        exp_samples:
          - { labels: '{instance="failing"}', value: 1 }
      - eval_time: 20m
        expr: *IoErrors
        exp_samples: []

  - name: TensorkeepS3Failing
    interval: 1m
    input_series:
      - series: 'tensorkeep_s3_requests_total{instance="cut-off", verb="GET"}'
        values: 0+5x40
      - series: 'tensorkeep_s3_requests_total{instance="cut-off", verb="PUT"}'
        values: 0+5x40
      - series: 'tensorkeep_s3_failures_total{instance="cut-off"}'
        values: 0+10x20 200x20
      - series: 'tensorkeep_s3_requests_total{instance="throttled", verb="GET"}'
        values: 0+100x40
      - series: 'tensorkeep_s3_requests_total{instance="throttled", verb="PUT"}'
        values: 0+1x40
      - series: 'tensorkeep_s3_failures_total{instance="throttled"}'
        values: 0+5x40
      - series: 'tensorkeep_s3_requests_total{instance="idle", verb="GET"}'
        values: 9x40
      - series: 'tensorkeep_s3_failures_total{instance="idle"}'
        values: 9x40
    promql_expr_test:
      - eval_time: 3m
        expr: &S3Failing count by (instance) (ALERTS{alertname="TensorkeepS3Failing", alertstate="firing"})
        exp_samples: []
      - eval_time: 10m
        expr: *S3Failing
        exp_samples:
          - { labels: '{instance="cut-off"}', value: 1 }
      - eval_time: 30m
        expr: *S3Failing
        exp_samples: []

  - name: TensorkeepDiskFull
    interval: 1m
    input_series:
      - series: 'tensorkeep_disk_size_bytes{instance="at-reserve"}'
        values: 1000x480
      - series: 'tensorkeep_disk_reserve_bytes{instance="at-reserve"}'
        values: 50x480
      - series: 'tensorkeep_disk_free_bytes{instance="at-reserve"}'
        values: 60 50x20
      - series: 'tensorkeep_disk_size_bytes{instance="replica"}'
        values: 0x60
      - series: 'tensorkeep_disk_reserve_bytes{instance="replica"}'
        values: 0x60
      - series: 'tensorkeep_disk_free_bytes{instance="replica"}'
        values: 0x60
      - series: 'tensorkeep_disk_size_bytes{instance="fine"}'
        values: 1000x480
      - series: 'tensorkeep_disk_reserve_bytes{instance="fine"}'
        values: 50x480
      - series: 'tensorkeep_disk_free_bytes{instance="fine"}'
        values: 500x20
      - series: 'tensorkeep_failures_total{instance="refused", reason="DISK_FULL"}'
        values: 0 0 1x20
      - series: 'tensorkeep_failures_total{instance="fine", reason="OVERLOADED"}'
        values: 0+9x20
    promql_expr_test:
      - eval_time: 0m
        expr: &DiskFull count by (instance) (ALERTS{alertname="TensorkeepDiskFull", alertstate="firing"})
        exp_samples: []
      - eval_time: 3m
        expr: *DiskFull
        exp_samples:
          - { labels: '{instance="at-reserve"}', value: 1 }
          - { labels: '{instance="refused"}', value: 1 }
      - eval_time: 15m
        expr: *DiskFull
        exp_samples:
          - { labels: '{instance="at-reserve"}', value: 1 }

  - name: TensorkeepDiskFilling
    interval: 1m
    input_series:
      - series: 'tensorkeep_disk_size_bytes{instance="nearly-full"}'
        values: 1000x480
      - series: 'tensorkeep_disk_reserve_bytes{instance="nearly-full"}'
        values: 50x480
      - series: 'tensorkeep_disk_free_bytes{instance="nearly-full"}'
        values: 140x60
      - series: 'tensorkeep_disk_size_bytes{instance="growing"}'
        values: 1000x480
      - series: 'tensorkeep_disk_reserve_bytes{instance="growing"}'
        values: 50x480
      - series: 'tensorkeep_disk_free_bytes{instance="growing"}'
        values: 390-1x60
      - series: 'tensorkeep_disk_size_bytes{instance="growing-with-room"}'
        values: 1000x480
      - series: 'tensorkeep_disk_reserve_bytes{instance="growing-with-room"}'
        values: 50x480
      - series: 'tensorkeep_disk_free_bytes{instance="growing-with-room"}'
        values: 900-1x60
      - series: 'tensorkeep_disk_size_bytes{instance="steady"}'
        values: 1000x480
      - series: 'tensorkeep_disk_reserve_bytes{instance="steady"}'
        values: 50x480
      - series: 'tensorkeep_disk_free_bytes{instance="steady"}'
        values: 300x60
    promql_expr_test:
      - eval_time: 20m
        expr: &DiskFilling count by (instance) (ALERTS{alertname="TensorkeepDiskFilling", alertstate="firing"})
        exp_samples: []
      - eval_time: 60m
        expr: *DiskFilling
        exp_samples:
          - { labels: '{instance="nearly-full"}', value: 1 }
          - { labels: '{instance="growing"}', value: 1 }

  - name: TensorkeepSlowSyncs
    interval: 1m
    input_series:
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="slow", target="pack", le="1"}'
        values: 0+5x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="slow", target="pack", le="3"}'
        values: 0+5x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="slow", target="pack", le="10"}'
        values: 0+10x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="slow", target="pack", le="+Inf"}'
        values: 0+10x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="outlier", target="pack", le="1"}'
        values: 0+99x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="outlier", target="pack", le="3"}'
        values: 0+99x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="outlier", target="pack", le="10"}'
        values: 0+100x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="outlier", target="pack", le="+Inf"}'
        values: 0+100x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="idle", target="pack", le="1"}'
        values: 0x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="idle", target="pack", le="3"}'
        values: 0x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="idle", target="pack", le="10"}'
        values: 0x30
      - series: 'tensorkeep_sync_duration_seconds_bucket{instance="idle", target="pack", le="+Inf"}'
        values: 0x30
    promql_expr_test:
      - eval_time: 10m
        expr: &SlowSyncs count by (instance) (ALERTS{alertname="TensorkeepSlowSyncs", alertstate="firing"})
        exp_samples: []
      - eval_time: 20m
        expr: *SlowSyncs
        exp_samples:
          - { labels: '{instance="slow"}', value: 1 }

  - name: TensorkeepNearQuota
    interval: 1m
    input_series:
      - series: 'tensorkeep_namespaces_near_quota{instance="near"}'
        values: 1x20
      - series: 'tensorkeep_namespaces_near_quota{instance="fine"}'
        values: 0x20
      - series: 'tensorkeep_failures_total{instance="refused", reason="QUOTA_EXCEEDED"}'
        values: 0 0 1x20
    promql_expr_test:
      - eval_time: 5m
        expr: &NearQuota count by (instance) (ALERTS{alertname="TensorkeepNearQuota", alertstate="firing"})
        exp_samples: []
      - eval_time: 15m
        expr: *NearQuota
        exp_samples:
          - { labels: '{instance="near"}', value: 1 }
          - { labels: '{instance="refused"}', value: 1 }

  - name: TensorkeepCollectionHeld
    interval: 1m
    input_series:
      - series: 'tensorkeep_collection_held{instance="held"}'
        values: 1x20
      - series: 'tensorkeep_collection_held{instance="confirmed"}'
        values: 1x5 0x15
    promql_expr_test:
      - eval_time: 10m
        expr: &CollectionHeld count by (instance) (ALERTS{alertname="TensorkeepCollectionHeld", alertstate="firing"})
        exp_samples: []
      - eval_time: 15m
        expr: *CollectionHeld
        exp_samples:
          - { labels: '{instance="held"}', value: 1 }

  - name: TensorkeepCollectionFailing
    interval: 1m
    input_series:
      - series: 'tensorkeep_collection_failures_total{instance="failing"}'
        values: 0+1x30
      - series: 'tensorkeep_collections_total{instance="failing"}'
        values: 0x30
      - series: 'tensorkeep_collection_held{instance="failing"}'
        values: 0x30
      - series: 'tensorkeep_collection_failures_total{instance="failed-once"}'
        values: 0 1x30
      - series: 'tensorkeep_collections_total{instance="failed-once"}'
        values: 0+1x30
      - series: 'tensorkeep_collection_held{instance="failed-once"}'
        values: 0x30
      - series: 'tensorkeep_collection_failures_total{instance="held"}'
        values: 0+1x30
      - series: 'tensorkeep_collections_total{instance="held"}'
        values: 0x30
      - series: 'tensorkeep_collection_held{instance="held"}'
        values: 1x30
    promql_expr_test:
      - eval_time: 10m
        expr: &CollectionFailing count by (instance) (ALERTS{alertname="TensorkeepCollectionFailing", alertstate="firing"})
        exp_samples: []
      - eval_time: 20m
        expr: *CollectionFailing
        exp_samples:
          - { labels: '{instance="failing"}', value: 1 }

  - name: TensorkeepScrubOverdue
    interval: 1m
    input_series:
      - series: 'tensorkeep_last_scrub_timestamp_seconds{instance="late"}'
        values: 60x200
      - series: 'process_start_time_seconds{instance="late"}'
        values: 0x200
      - series: 'tensorkeep_scrub_interval_seconds{instance="late"}'
        values: 1800x200
      - series: 'tensorkeep_last_scrub_timestamp_seconds{instance="never"}'
        values: 0x200
      - series: 'process_start_time_seconds{instance="never"}'
        values: 0x200
      - series: 'tensorkeep_scrub_interval_seconds{instance="never"}'
        values: 1800x200
      - series: 'tensorkeep_last_scrub_timestamp_seconds{instance="new"}'
        values: 0x200
      - series: 'process_start_time_seconds{instance="new"}'
        values: 9000x200
      - series: 'tensorkeep_scrub_interval_seconds{instance="new"}'
        values: 1800x200
      - series: 'tensorkeep_last_scrub_timestamp_seconds{instance="on-time"}'
        values: 60+60x200
      - series: 'process_start_time_seconds{instance="on-time"}'
        values: 0x200
      - series: 'tensorkeep_scrub_interval_seconds{instance="on-time"}'
        values: 1800x200
      - series: 'tensorkeep_last_scrub_timestamp_seconds{instance="off"}'
        values: 0x200
      - series: 'process_start_time_seconds{instance="off"}'
        values: 0x200
      - series: 'tensorkeep_scrub_interval_seconds{instance="off"}'
        values: Inf+0x200
    promql_expr_test:
      - eval_time: 90m
        expr: &ScrubOverdue count by (instance) (ALERTS{alertname="TensorkeepScrubOverdue", alertstate="firing"})
        exp_samples: []
      - eval_time: 3h
        expr: *ScrubOverdue
        exp_samples:
          - { labels: '{instance="late"}', value: 1 }
          - { labels: '{instance="never"}', value: 1 }

  - name: TensorkeepNoBackup
    interval: 1m
    input_series:
      - series: 'tensorkeep_last_backup_timestamp_seconds{instance="never"}'
        values: 0x1500
      - series: 'tensorkeep_versions{instance="never"}'
        values: 3x1500
      - series: 'tensorkeep_last_backup_timestamp_seconds{instance="empty"}'
        values: 0x1500
      - series: 'tensorkeep_versions{instance="empty"}'
        values: 0x1500
      - series: 'tensorkeep_last_backup_timestamp_seconds{instance="backed-up"}'
        values: 60x1500
      - series: 'tensorkeep_versions{instance="backed-up"}'
        values: 3x1500
    promql_expr_test:
      - eval_time: 23h
        expr: &NoBackup count by (instance) (ALERTS{alertname="TensorkeepNoBackup", alertstate="firing"})
        exp_samples: []
      - eval_time: 24h
        expr: *NoBackup
        exp_samples:
          - { labels: '{instance="never"}', value: 1 }

  - name: TensorkeepBackupOld
    interval: 1m
    input_series:
      - series: 'tensorkeep_last_backup_timestamp_seconds{instance="stopped"}'
        values: 60x2220
      - series: 'tensorkeep_last_backup_timestamp_seconds{instance="daily"}'
        values: 60x1440 86460x780
      - series: 'tensorkeep_last_backup_timestamp_seconds{instance="never"}'
        values: 0x2220
    promql_expr_test:
      - eval_time: 35h
        expr: &BackupOld count by (instance) (ALERTS{alertname="TensorkeepBackupOld", alertstate="firing"})
        exp_samples: []
      - eval_time: 37h
        expr: *BackupOld
        exp_samples:
          - { labels: '{instance="stopped"}', value: 1 }

  - name: TensorkeepReloadFailing
    interval: 1m
    input_series:
      - series: 'tensorkeep_last_reload_successful{instance="broken", setting="tokens"}'
        values: 0x10
      - series: 'tensorkeep_last_reload_successful{instance="half-written", setting="certificate"}'
        values: 1 0 1x10
    promql_expr_test:
      - eval_time: 1m
        expr: &ReloadFailing count by (instance) (ALERTS{alertname="TensorkeepReloadFailing", alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: *ReloadFailing
        exp_samples:
          - { labels: '{instance="broken"}', value: 1 }

  - name: TensorkeepCertificateExpiring
    interval: 1m
    input_series:
      - series: 'tensorkeep_certificate_expiry_timestamp_seconds{instance="soon"}'
        values: 86400x20
      - series: 'tensorkeep_certificate_expiry_timestamp_seconds{instance="renewed"}'
        values: 86400x5 7776000x15
    promql_expr_test:
      - eval_time: 10m
        expr: &CertificateExpiring count by (instance) (ALERTS{alertname="TensorkeepCertificateExpiring", alertstate="firing"})
        exp_samples: []
      - eval_time: 15m
        expr: *CertificateExpiring
        exp_samples:
          - { labels: '{instance="soon"}', value: 1 }

  - name: TensorkeepCallsDenied
    interval: 1m
    input_series:
      - series: 'tensorkeep_failures_total{instance="expired-token", reason="UNAUTHENTICATED"}'
        values: 0+60x30
      - series: 'tensorkeep_failures_total{instance="wrong-rights", reason="PERMISSION_DENIED"}'
        values: 0+60x30
      - series: 'tensorkeep_failures_total{instance="typos", reason="UNAUTHENTICATED"}'
        values: 0+1x30
    promql_expr_test:
      - eval_time: 10m
        expr: &CallsDenied count by (instance) (ALERTS{alertname="TensorkeepCallsDenied", alertstate="firing"})
        exp_samples: []
      - eval_time: 20m
        expr: *CallsDenied
        exp_samples:
          - { labels: '{instance="expired-token"}', value: 1 }
          - { labels: '{instance="wrong-rights"}', value: 1 }
