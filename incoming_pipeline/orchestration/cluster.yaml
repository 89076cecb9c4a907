# Dagster's instance for several machines: dagster.yaml in DAGSTER_HOME, on every one of them.
storage:
  postgres:
    postgres_url:
      env: INCOMING_STORAGE_URL  # postgresql+psycopg2://user:password@host/dagster

run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker:
      env: INCOMING_BROKER_URL  # redis://:password@host:6379/0
    backend:
      env: INCOMING_BROKER_URL

concurrency:
  runs:
    max_concurrent_runs: -1
    tag_concurrency_limits:
      - key: incoming/feed
        limit: 4  # max_parallel_feeds

run_queue:
  dequeue_interval_seconds: 1

sensors:
  use_threads: true
  num_workers: 4

retention:
  sensor:
    purge_after_days:
      skipped: 1

nux:
  enabled: false

python_logs:
  python_log_level: INFO

telemetry:
  enabled: false
