# For `dagster dev` in this checkout. Keep the limit equal to max_parallel_feeds.
telemetry:
  enabled: false

nux:
  enabled: false

python_logs:
  python_log_level: INFO

concurrency:
  runs:
    max_concurrent_runs: -1
    tag_concurrency_limits:
      - key: incoming/feed
        limit: 4

run_queue:
  dequeue_interval_seconds: 1

sensors:
  use_threads: true
  num_workers: 4

retention:
  sensor:
    purge_after_days:
      skipped: 1
