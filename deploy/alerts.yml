# Prometheus alert rules for the metrics of `ballast serve`.
groups:
  - name: ballast
    rules:
      - alert: BallastMoveSlow
        expr: >
          ballast_move_stage{stage=~"copying|verifying"} == 1
          and ignoring (stage) ballast_move_paused == 0
          and ignoring (stage)
            (ballast_move_straggler == 1 or changes(ballast_move_progress_ratio[30m]) == 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: 'Move {{ $labels.move }} is stuck or far behind its estimate; "ballast status" says why.'

      - alert: BallastLatencyHigh
        expr: >
          ballast_shard_latency_p99_seconds > 0.01
          and ballast_shard_latency_p99_seconds
            > 2 * quantile_over_time(0.5, ballast_shard_latency_p99_seconds[6h])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The p99 latency of shard {{ $labels.shard }} is over twice its usual one.

      - alert: BallastMoveLagging
        expr: ballast_move_lag_bytes > 1024 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Move {{ $labels.move }} makes shard {{ $labels.from }} retain over 1 GB of WAL.

      - alert: BallastMismatch
        expr: ballast_move_mismatch == 1
        labels: {severity: critical}
        annotations:
          summary: The copies of move {{ $labels.move }} differ, and its cutover is blocked.

      - alert: BallastSkew
        expr: ballast_shard_balance_ratio > 1.25
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: 'Shard {{ $labels.shard }} holds over 1.25 times its fair share; run "ballast plan".'

      - alert: BallastDiskFilling
        expr: >
          ballast_shard_full_in_seconds < 14 * 86400
          or ballast_shard_disk_bytes / ballast_shard_capacity_bytes > 0.9
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: Shard {{ $labels.shard }} is within 10% or two weeks of its capacity.

      - alert: BallastRouterBehind
        expr: ballast_router_map_version < ignoring (router) group_left ballast_map_version
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Router {{ $labels.router }} follows an old map, which holds up cleanup.

      - alert: BallastShardDown
        expr: ballast_shard_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Shard {{ $labels.shard }} does not answer.

      - alert: BallastCatalogDown
        expr: ballast_catalog_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The catalog does not answer, so moves wait and the other metrics are old.
