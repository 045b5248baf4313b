# For promtool test rules. There is one sample a minute, and each run is named for its case.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: NE jump
    interval: 1m
    input_series:
      - {series: 'recmeter_run_value{run="jump", task="t", metric="ne", scope="interval"}', values: 0.8x39 0.9x60}
      - {series: 'recmeter_run_value{run="jump", task="t", metric="ne", scope="window"}', values: 0.8x39 0.9x60}
      - {series: 'recmeter_run_value{run="jump", task="t", metric="auc", scope="interval"}', values: 0.8x39 0.9x60}
      - {series: 'recmeter_run_value{run="slight", task="t", metric="ne", scope="interval"}', values: 0.8x39 0.83x60}
      - {series: 'recmeter_run_value{run="blip", task="t", metric="ne", scope="interval"}', values: 0.8x41 0.9 0.8x57}
      - {series: 'recmeter_run_value{run="better", task="t", metric="ne", scope="interval"}', values: 0.8x39 0.7x60}
      - {series: 'recmeter_run_value{run="tiny", task="t", metric="ne", scope="interval"}', values: 0.8x39 0.9x60}
      - {series: 'recmeter_run_value{run="jump", task="t", metric="rows", scope="interval"}', values: 50000x100}
      - {series: 'recmeter_run_value{run="slight", task="t", metric="rows", scope="interval"}', values: 50000x100}
      - {series: 'recmeter_run_value{run="blip", task="t", metric="rows", scope="interval"}', values: 50000x100}
      - {series: 'recmeter_run_value{run="better", task="t", metric="rows", scope="interval"}', values: 50000x100}
      - {series: 'recmeter_run_value{run="tiny", task="t", metric="rows", scope="interval"}', values: 100x100}
    alert_rule_test:
      - {alertname: RecmeterNeJump, eval_time: 39m}
      - alertname: RecmeterNeJump
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning, run: jump, task: t, metric: ne, scope: interval}
            exp_annotations: {summary: "NE of task t in run jump is 0.9000, over 5% above its recent mean."}
      - {alertname: RecmeterNeJump, eval_time: 90m}

  - name: NE spike
    interval: 1m
    input_series:
      - {series: 'recmeter_run_spikes_total{run="spike", task="t"}', values: 0x19 1x40}
      - {series: 'recmeter_run_spikes_total{run="restarted", task="t"}', values: 3x19 0x40}
    alert_rule_test:
      - {alertname: RecmeterNeSpike, eval_time: 19m}
      - alertname: RecmeterNeSpike
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, run: spike, task: t}
            exp_annotations:
              summary: NE of task t in run spike has had a spike; `recmeter explain` looks for its cause.
      - {alertname: RecmeterNeSpike, eval_time: 31m}

  - name: calibration drift
    interval: 1m
    input_series:
      - {series: 'recmeter_run_value{run="a", task="high", metric="calibration", scope="window"}', values: 1x9 1.2x30}
      - {series: 'recmeter_run_value{run="a", task="low", metric="calibration", scope="window"}', values: 1x9 0.8x30}
      - {series: 'recmeter_run_value{run="a", task="near", metric="calibration", scope="window"}', values: 1.05x40}
      - {series: 'recmeter_run_value{run="ended", task="t", metric="calibration", scope="window"}', values: 1.2x40}
      - {series: 'recmeter_run_value{run="tiny", task="t", metric="calibration", scope="window"}', values: 1.2x40}
      - {series: 'recmeter_run_window_rows{run="a"}', values: 50000x40}
      - {series: 'recmeter_run_window_rows{run="ended"}', values: 50000x40}
      - {series: 'recmeter_run_window_rows{run="tiny"}', values: 100x40}
      - {series: 'recmeter_run_last_batch_age_seconds{run="a"}', values: 1x40}
      - {series: 'recmeter_run_last_batch_age_seconds{run="ended"}', values: 0+60x40}
      - {series: 'recmeter_run_last_batch_age_seconds{run="tiny"}', values: 1x40}
    alert_rule_test:
      - {alertname: RecmeterCalibrationDrift, eval_time: 24m}
      - alertname: RecmeterCalibrationDrift
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, run: a, task: high, metric: calibration, scope: window}
            exp_annotations: {summary: "Calibration of task high in run a is 1.200, over 10% away from 1."}
          - exp_labels: {severity: warning, run: a, task: low, metric: calibration, scope: window}
            exp_annotations: {summary: "Calibration of task low in run a is 0.800, over 10% away from 1."}

  - name: silent rank
    interval: 1m
    input_series:
      - {series: 'recmeter_rank_silence_seconds{run="a", rank="0"}', values: 1x20}
      - {series: 'recmeter_rank_silence_seconds{run="a", rank="1"}', values: 0+60x20}
      - {series: 'recmeter_rank_silence_seconds{run="closed", rank="0"}', values: 0+60x6 stale}
      - {series: 'recmeter_rank_silence_seconds{run="abandoned", rank="0"}', values: 30000+60x20}
      - {series: 'recmeter_rank_silence_seconds{run="old, daemon restarted", rank="0"}', values: 0+60x20}
      - {series: 'recmeter_rank_silence_seconds{run="no batch yet", rank="0"}', values: 0+60x20}
      - {series: 'recmeter_rank_silence_seconds{run="no batch ever", rank="0"}', values: 0+60x20}
      - {series: 'recmeter_run_last_batch_age_seconds{run="a"}', values: 1x20}
      - {series: 'recmeter_run_last_batch_age_seconds{run="closed"}', values: 0+60x20}
      - {series: 'recmeter_run_last_batch_age_seconds{run="abandoned"}', values: 1x20}
      - {series: 'recmeter_run_last_batch_age_seconds{run="old, daemon restarted"}', values: 90000+60x20}
      - {series: 'recmeter_run_start_time_seconds{run="a"}', values: -90000x20}
      - {series: 'recmeter_run_start_time_seconds{run="no batch yet"}', values: 0x20}
      - {series: 'recmeter_run_start_time_seconds{run="no batch ever"}', values: -90000x20}
    alert_rule_test:
      - {alertname: RecmeterSilentRank, eval_time: 5m}
      - alertname: RecmeterSilentRank
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, run: a, rank: "1"}
            exp_annotations: {summary: Rank 1 of run a has been silent for 8m 0s.}
          - exp_labels: {severity: warning, run: no batch yet, rank: "0"}
            exp_annotations: {summary: Rank 0 of run no batch yet has been silent for 8m 0s.}

  - name: missing rank
    interval: 1m
    input_series:
      - {series: 'recmeter_run_world_size{run="short"}', values: 3x20}
      - {series: 'recmeter_run_world_size{run="late"}', values: 2x20}
      - {series: 'recmeter_run_world_size{run="closed"}', values: 2x20}
      - {series: 'recmeter_run_world_size{run="abandoned"}', values: 2x20}
      - {series: 'recmeter_rank_connected{run="short", rank="0"}', values: 1x20}
      - {series: 'recmeter_rank_connected{run="late", rank="0"}', values: 1x20}
      - {series: 'recmeter_rank_connected{run="late", rank="1"}', values: _x8 1 0x11}
      - {series: 'recmeter_rank_connected{run="closed", rank="0"}', values: 0x20}
      - {series: 'recmeter_rank_connected{run="abandoned", rank="0"}', values: 0x20}
      - {series: 'recmeter_rank_silence_seconds{run="short", rank="0"}', values: 1x20}
      - {series: 'recmeter_rank_silence_seconds{run="late", rank="0"}', values: 1x20}
      - {series: 'recmeter_rank_silence_seconds{run="abandoned", rank="0"}', values: 0+60x20}
      - {series: 'recmeter_run_last_batch_age_seconds{run="short"}', values: 1x20}
      - {series: 'recmeter_run_last_batch_age_seconds{run="late"}', values: 1x20}
      - {series: 'recmeter_run_last_batch_age_seconds{run="closed"}', values: 0+60x20}
      - {series: 'recmeter_run_last_batch_age_seconds{run="abandoned"}', values: 90000+60x20}
    alert_rule_test:
      - {alertname: RecmeterMissingRank, eval_time: 9m}
      - alertname: RecmeterMissingRank
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, run: short}
            exp_annotations: {summary: Run short still lacks 2 of its ranks.}

  - name: dropped rows
    interval: 1m
    input_series:
      - {series: 'recmeter_run_dropped_rows_total{run="dropping"}', values: 0x19 64x30}
      - {series: 'recmeter_run_dropped_rows_total{run="new"}', values: _x20 64x30}
      - {series: 'recmeter_run_dropped_rows_total{run="long ago"}', values: 64x50}
      - {series: 'recmeter_run_dropped_rows_total{run="reset"}', values: 64x19 0x30}
      - {series: 'recmeter_run_start_time_seconds{run="dropping"}', values: 0x50}
      - {series: 'recmeter_run_start_time_seconds{run="new"}', values: _x20 1190x30}
      - {series: 'recmeter_run_start_time_seconds{run="long ago"}', values: 0x50}
      - {series: 'recmeter_run_start_time_seconds{run="reset"}', values: 0x50}
    alert_rule_test:
      - {alertname: RecmeterDroppedRows, eval_time: 19m}
      - alertname: RecmeterDroppedRows
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, run: dropping}
            exp_annotations: {summary: The writers of run dropping have dropped rows in the last 10 minutes.}
          - exp_labels: {severity: warning, run: new}
            exp_annotations: {summary: The writers of run new have dropped rows in the last 10 minutes.}
      - {alertname: RecmeterDroppedRows, eval_time: 35m}

  - name: invalid rows
    interval: 1m
    input_series:
      - {series: 'recmeter_run_invalid_rows{run="a", task="t", reason="label"}', values: 0x19 3x30}
      - {series: 'recmeter_run_invalid_rows{run="a", task="t", reason="weight"}', values: 0x50}
      - {series: 'recmeter_run_invalid_rows{run="new", task="t", reason="weight"}', values: _x20 3x30}
      - {series: 'recmeter_run_invalid_rows{run="rewound", task="t", reason="label"}', values: 9x19 5x30}
      - {series: 'recmeter_run_start_time_seconds{run="a"}', values: 0x50}
      - {series: 'recmeter_run_start_time_seconds{run="new"}', values: _x20 1190x30}
      - {series: 'recmeter_run_start_time_seconds{run="rewound"}', values: 0x50}
    alert_rule_test:
      - {alertname: RecmeterInvalidRows, eval_time: 19m}
      - alertname: RecmeterInvalidRows
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, run: a, task: t, reason: label}
            exp_annotations: {summary: Task t in run a got rows with an invalid label in the last 10 minutes.}
          - exp_labels: {severity: warning, run: new, task: t, reason: weight}
            exp_annotations: {summary: Task t in run new got rows with an invalid weight in the last 10 minutes.}
      - {alertname: RecmeterInvalidRows, eval_time: 35m}

  - name: daemon down
    interval: 1m
    input_series:
      - {series: 'up{job="recmeter", instance="up:9551"}', values: 1x10 stale}
      - {series: 'up{job="recmeter", instance="down:9551"}', values: 1x4 0x5 stale}
      - {series: 'up{job="recmeter", instance="restarted:9551"}', values: 1x6 0 1x2 stale}
      - {series: 'up{job="node", instance="other:9100"}', values: 0x20}
    alert_rule_test:
      - {alertname: RecmeterDaemonDown, eval_time: 4m}
      - alertname: RecmeterDaemonDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: recmeter, instance: "down:9551"}
            exp_annotations: {summary: "Prometheus cannot scrape down:9551."}
      - alertname: RecmeterDaemonDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Prometheus cannot scrape any recmeter daemon.}
