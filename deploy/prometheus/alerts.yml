# The thresholds are starting points. After a change: promtool test rules alerts_test.yml
groups:
  - name: recmeter
    rules:
      - alert: RecmeterNeJump
        # The baseline ends before the jump, so that the jump does not raise it at once.
        expr: |
          recmeter_run_value{metric="ne", scope="interval"}
            > 1.05 * avg_over_time(recmeter_run_value{metric="ne", scope="interval"}[30m] offset 10m)
          unless on (job, instance, run, task) recmeter_run_value{metric="rows", scope="interval"} < 5000
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            NE of task {{ $labels.task }} in run {{ $labels.run }} is {{ printf "%.4f" $value }},
            over 5% above its recent mean.

      - alert: RecmeterNeSpike
        # The daemon sees every step, so this catches what is over between two scrapes.
        expr: increase(recmeter_run_spikes_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: >-
            NE of task {{ $labels.task }} in run {{ $labels.run }} has had a spike;
            `recmeter explain` looks for its cause.

      - alert: RecmeterCalibrationDrift
        # A run that has ended keeps its last values, and is left out.
        expr: |
          (
            recmeter_run_value{metric="calibration", scope="window"} > 1.1
            or recmeter_run_value{metric="calibration", scope="window"} < 0.9
          )
          and on (job, instance, run) recmeter_run_window_rows >= 10000
          and on (job, instance, run) recmeter_run_last_batch_age_seconds < 600
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            Calibration of task {{ $labels.task }} in run {{ $labels.run }} is {{ printf "%.3f" $value }},
            over 10% away from 1.

      - alert: RecmeterSilentRank
        # A rank that closed cleanly has no such series. After six hours, the job counts as abandoned.
        # Silence starts anew with the daemon, while the age of the last batch, or of a run without any, goes on.
        expr: |
          recmeter_rank_silence_seconds > 300 < 6 * 3600
          and on (job, instance, run)
            (recmeter_run_last_batch_age_seconds or time() - recmeter_run_start_time_seconds) < 6 * 3600
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Rank {{ $labels.rank }} of run {{ $labels.run }} has been silent for {{ humanizeDuration $value }}.

      - alert: RecmeterMissingRank
        # Only ranks that have joined have series. It ends once all of those have closed, or the job is abandoned.
        expr: |
          recmeter_run_world_size - count without (rank) (recmeter_rank_connected) > 0
          and on (job, instance, run) recmeter_rank_silence_seconds
          and on (job, instance, run)
            (recmeter_run_last_batch_age_seconds or time() - recmeter_run_start_time_seconds) < 6 * 3600
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Run {{ $labels.run }} still lacks {{ $value }} of its ranks.

      # In the next two, the second half covers what a new run had lost before its first scrape.
      - alert: RecmeterDroppedRows
        expr: |
          recmeter_run_dropped_rows_total - min_over_time(recmeter_run_dropped_rows_total[10m]) > 0
          or (recmeter_run_dropped_rows_total > 0
              and on (job, instance, run) time() - recmeter_run_start_time_seconds < 600)
        labels:
          severity: warning
        annotations:
          summary: The writers of run {{ $labels.run }} have dropped rows in the last 10 minutes.

      - alert: RecmeterInvalidRows
        expr: |
          recmeter_run_invalid_rows - min_over_time(recmeter_run_invalid_rows[10m]) > 0
          or (recmeter_run_invalid_rows > 0
              and on (job, instance, run) time() - recmeter_run_start_time_seconds < 600)
        labels:
          severity: warning
        annotations:
          summary: >-
            Task {{ $labels.task }} in run {{ $labels.run }} got rows with an invalid {{ $labels.reason }}
            in the last 10 minutes.

      - alert: RecmeterDaemonDown
        # With service discovery, a daemon that is gone may take its target with it.
        expr: up{job=~".*recmeter.*"} == 0 or absent(up{job=~".*recmeter.*"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot scrape {{ or $labels.instance "any recmeter daemon" }}.
