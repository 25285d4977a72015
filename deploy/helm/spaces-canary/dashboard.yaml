# The panels of templates/dashboard.yaml, which lays them out in rows 24 wide and fills in $match.
# `queries` are by their legend. Probes are minutes apart, so a graph's point is of the hour before it.
panels:
  - title: Good probes
    description: Of the probes that count in the SLO, in the time shown.
    type: stat
    width: 6
    unit: percentunit
    queries:
      "{{probe}}": >-
        sum by (probe) (increase(spaces_canary_probe_counted_total{good="true", probe=~"$probe", $match}[$__range]))
        / sum by (probe) (increase(spaces_canary_probe_counted_total{probe=~"$probe", $match}[$__range]))
  - title: Error budget left
    description: In the time shown. Below zero, the objective is missed.
    type: stat
    width: 6
    unit: percentunit
    redBelow: 0
    queries:
      "{{probe}}": >-
        1 - sum by (probe) (increase(spaces_canary_probe_counted_total{good="false", probe=~"$probe", $match}[$__range]))
        / sum by (probe) (increase(spaces_canary_probe_counted_total{probe=~"$probe", $match}[$__range]))
        / (1 - max by (probe) (spaces_canary_probe_objective_ratio{$match}))
  - title: Bad among the last five
    type: stat
    width: 6
    queries:
      "{{probe}}": max by (probe) (spaces_canary_probe_recent_results{outcome="bad", probe=~"$probe", $match})
  - title: Since the last heartbeat
    description: There is one every five minutes.
    type: stat
    width: 6
    unit: s
    queries:
      heartbeat: time() - max(spaces_canary_heartbeat_timestamp_seconds{$match} > 0)

  - title: Mean start time, by path
    unit: s
    queries:
      "{{probe}} {{path}}": >-
        sum by (probe, path) (increase(spaces_canary_probe_latency_seconds_sum{probe=~"$probe", $match}[1h]))
        / (sum by (probe, path) (increase(spaces_canary_probe_latency_seconds_count{probe=~"$probe", $match}[1h])) > 0)
  - title: Mean time in each phase
    unit: s
    queries:
      "{{phase}}": >-
        sum by (phase) (increase(spaces_canary_probe_phase_seconds_sum{probe=~"$probe", $match}[1h]))
        / (sum by (phase) (increase(spaces_canary_probe_phase_seconds_count{probe=~"$probe", $match}[1h])) > 0)
  - title: Slots and verdicts an hour
    queries:
      due: round(sum(increase(spaces_canary_probe_due_total{probe=~"$probe", $match}[1h])))
      "{{verdict}}": round(sum by (verdict) (increase(spaces_canary_probe_verdicts_total{probe=~"$probe", $match}[1h]))) > 0
  - title: Causes an hour
    queries:
      "{{cause}}": round(sum by (cause) (increase(spaces_canary_probe_causes_total{probe=~"$probe", $match}[1h]))) > 0
  - title: Warm nodes
    queries:
      "{{probe}}": max by (probe) (spaces_canary_warm_nodes{probe=~"$probe", $match})
  - title: The canary's own troubles
    queries:
      errors an hour: round(sum(increase(spaces_canary_errors_total{$match}[1h])))
      dropped entries an hour: round(sum(increase(spaces_canary_outbox_dropped_total{$match}[1h])))
      leftover probes: max(spaces_canary_leftover_probes{$match})

  - title: Users' start time, 90th percentile
    needsWatch: true
    unit: s
    queries:
      "{{start}}": histogram_quantile(0.9, sum by (start, le) (increase(spaces_canary_user_latency_seconds_bucket{$match}[1h])))
  - title: Users' starts an hour
    needsWatch: true
    queries:
      "{{verdict}}": round(sum by (verdict) (increase(spaces_canary_user_verdicts_total{$match}[1h]))) > 0
  - title: Users' starts within the target, by team
    description: In the time shown, whatever path they took.
    needsWatch: true
    type: stat
    unit: percentunit
    queries:
      "{{space_namespace}} {{start}}": >-
        sum by (space_namespace, start) (increase(spaces_canary_team_starts_total{within_target="true", $match}[$__range]))
        / (sum by (space_namespace, start) (increase(spaces_canary_team_starts_total{$match}[$__range])) > 0)
  - title: Users' start time over a day, 90th percentile, by team
    needsWatch: true
    unit: s
    queries:
      "{{space_namespace}} {{start}}": >-
        histogram_quantile(0.9, sum by (space_namespace, start, le) (increase(spaces_canary_team_latency_seconds_bucket{$match}[1d])))

  - title: Users' starts within each promise
    description: In the time shown, beside the objective.
    needsWatch: true
    type: stat
    width: 24
    unit: percentunit
    queries:
      "{{promise}}": >-
        sum by (promise) (increase(spaces_canary_promise_starts_total{within_target="true", $match}[$__range]))
        / (sum by (promise) (increase(spaces_canary_promise_starts_total{$match}[$__range])) > 0)
      "{{promise}} objective": max by (promise) (spaces_canary_promise_objective_ratio{$match})

  - title: The warm pool and its plan
    needsPlan: true
    width: 24
    queries:
      "{{pool}} planned": max by (pool) (spaces_canary_pool_planned_placeholders{$match})
      "{{pool}} ready": max by (pool) (spaces_canary_pool_ready_placeholders{$match})
      "{{pool}} nodes": max by (pool) (spaces_canary_pool_nodes{$match})
