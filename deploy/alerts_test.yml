# For `promtool test rules`. Most cases also hold a series that must stay quiet.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'ballast_move_stage{move="1",stage="copying"}', values: '1x60'}
      - {series: 'ballast_move_stage{move="2",stage="copying"}', values: '1x60'}
      - {series: 'ballast_move_stage{move="3",stage="copying"}', values: '1x60'}
      - {series: 'ballast_move_paused{move="1"}', values: '0x60'}
      - {series: 'ballast_move_paused{move="2"}', values: '0x60'}
      - {series: 'ballast_move_paused{move="3"}', values: '1x60'}
      - {series: 'ballast_move_progress_ratio{move="1"}', values: '0.5x60'}
      - {series: 'ballast_move_progress_ratio{move="2"}', values: '0+0.01x60'}
      - {series: 'ballast_move_progress_ratio{move="3"}', values: '0.5x60'}
    alert_rule_test:
      - alertname: BallastMoveSlow
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, move: "1", stage: copying}
            exp_annotations:
              summary: 'Move 1 is stuck or far behind its estimate; "ballast status" says why.'
  - interval: 1m
    input_series:
      - {series: 'ballast_shard_latency_p99_seconds{shard="a"}', values: '0.01x60 0.05x20'}
      - {series: 'ballast_shard_latency_p99_seconds{shard="b"}', values: '0.05x80'}
    alert_rule_test:
      - alertname: BallastLatencyHigh
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, shard: a}
            exp_annotations:
              summary: 'The p99 latency of shard a is over twice its usual one.'
  - interval: 1m
    input_series:
      - {series: 'ballast_move_lag_bytes{move="1",from="a"}', values: '2000000000x20'}
      - {series: 'ballast_move_lag_bytes{move="2",from="b"}', values: '0x10 2000000000x10'}
    alert_rule_test:
      - alertname: BallastMoveLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, move: "1", from: a}
            exp_annotations:
              summary: 'Move 1 makes shard a retain over 1 GB of WAL.'
  - interval: 1m
    input_series:
      - {series: 'ballast_move_mismatch{move="1"}', values: '0 0 1'}
      - {series: 'ballast_move_mismatch{move="2"}', values: '0 0 0'}
    alert_rule_test:
      - alertname: BallastMismatch
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, move: "1"}
            exp_annotations:
              summary: 'The copies of move 1 differ, and its cutover is blocked.'
  - interval: 1m
    input_series:
      - {series: 'ballast_shard_balance_ratio{shard="a"}', values: '1.5x420'}
      - {series: 'ballast_shard_balance_ratio{shard="b"}', values: '1.1x420'}
    alert_rule_test:
      - alertname: BallastSkew
        eval_time: 7h
        exp_alerts:
          - exp_labels: {severity: warning, shard: a}
            exp_annotations:
              summary: 'Shard a holds over 1.25 times its fair share; run "ballast plan".'
  - interval: 1m
    input_series:
      - {series: 'ballast_shard_full_in_seconds{shard="a"}', values: '86400x40'}
      - {series: 'ballast_shard_full_in_seconds{shard="b"}', values: '9000000x40'}
      - {series: 'ballast_shard_disk_bytes{shard="b"}', values: '50x40'}
      - {series: 'ballast_shard_capacity_bytes{shard="b"}', values: '100x40'}
    alert_rule_test:
      - alertname: BallastDiskFilling
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, shard: a}
            exp_annotations:
              summary: 'Shard a is within 10% or two weeks of its capacity.'
  - interval: 1m
    input_series:
      - {series: 'ballast_map_version', values: '3x20'}
      - {series: 'ballast_router_map_version{router="api"}', values: '2x20'}
      - {series: 'ballast_router_map_version{router="proxy"}', values: '3x20'}
    alert_rule_test:
      - alertname: BallastRouterBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, router: api}
            exp_annotations:
              summary: 'Router api follows an old map, which holds up cleanup.'
  - interval: 1m
    input_series:
      - {series: 'ballast_shard_up{shard="a"}', values: '0x3'}
      - {series: 'ballast_shard_up{shard="b"}', values: '1 1 1 0'}
    alert_rule_test:
      - alertname: BallastShardDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, shard: a}
            exp_annotations:
              summary: 'Shard a does not answer.'
  - interval: 1m
    input_series:
      - {series: 'ballast_catalog_up', values: '0x3'}
    alert_rule_test:
      - alertname: BallastCatalogDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 'The catalog does not answer, so moves wait and the other metrics are old.'
