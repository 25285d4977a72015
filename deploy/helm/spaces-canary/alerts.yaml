# The alerts of templates/prometheusrule.yaml, which fills in $match, $badProbes, $missingProbes and the namespaces.
#
#   per         the label that it fires for each value of
#   fires       starts the alert, once it has held `for` so long
#   until       keeps it firing until this holds too, so that it does not flap
#   quietAfter  keeps it from starting while one of these fires, or did `within` so long
#
# A warning never quietens a critical alert.
# An alert comes after those that quieten it where it can, since Prometheus evaluates them in order.
alerts:
  - name: NoHeartbeat
    severity: critical
    fires: absent(max_over_time(spaces_canary_heartbeat_timestamp_seconds{$match}[10m]) > time() - 600)
    for: 5m
    summary: The canary has shown no heartbeat for 15 minutes
    description: >-
      Nothing measures how long a Space takes to start. The pod is down, its jobs have stopped, or Prometheus does not
      scrape it. Run `kubectl -n $releaseNamespace get pods`, then `kubectl -n $releaseNamespace logs
      deployment/spaces-canary`, and look for it among Prometheus's targets.

  - name: SlowStarts
    severity: critical
    per: probe
    fires: spaces_canary_probe_recent_results{outcome="bad", $match} >= $badProbes
    until: |-
      spaces_canary_probe_recent_results{outcome="good", $match} >= 4
      or spaces_canary_probe_pool_paused{$match} == 1
    summary: Spaces start slowly or not at all, by probe {{ $labels.probe }}
    description: >-
      At least $badProbes of the last 5 probes were slow, failed or found the pool full, so users are waiting too.
      `spaces-canary explain --last --state-namespace $stateNamespace` names the phase, the cause and the fix.

  - name: NotCounting
    severity: critical
    per: probe
    fires: |-
      spaces_canary_probe_recent_results{outcome="uncounted", $match} >= 4
      or (
        sum by (probe) (increase(spaces_canary_probe_due_total{$match}[1h] offset 1h)) > 0
        unless sum by (probe) (increase(spaces_canary_probe_verdicts_total{$match}[2h])) > 0
      )
      or (spaces_canary_probe_due_total{$match} and on () changes(spaces_canary_launch_timestamp_seconds{$match}[1h]) >= 4)
      or (($missingProbes) and on () spaces_canary_heartbeat_timestamp_seconds{$match})
    for: 5m
    until: |-
      (
        spaces_canary_probe_recent_results{outcome="uncounted", $match} <= 1
        and on (probe) spaces_canary_probe_recent_results{outcome!="uncounted", $match} > 0
      )
      or spaces_canary_probe_pool_paused{$match} == 1
    quietAfter: {alerts: [NoHeartbeat, SlowStarts]}
    summary: Probe {{ $labels.probe }} measures nothing
    description: >-
      The canary is alive, but this probe is skipped, does not end, or is not in the running pod's config, or the pod
      keeps restarting, so slow starts would go unseen. `spaces-canary explain --last --state-namespace $stateNamespace`
      names the gate or the error. If it shows nothing new, read `kubectl -n $releaseNamespace logs deployment/spaces-canary`.

  - name: Leftovers
    severity: warning
    # The range bridges a restart.
    fires: max_over_time(spaces_canary_leftover_probes{$match}[10m]) > 0
    for: 20m
    quietAfter: {alerts: [SlowStarts, NotCounting]}
    summary: A probe's Space that should be gone is still there
    description: >-
      It holds quota and a volume, and at safety.max_leftovers the canary stops probing. Either the canary was killed
      in a probe, or a delete hangs because the Spaces operator or Kueue is down. Run `spaces-canary cleanup -n
      NAMESPACE`, which says what stays.

  - name: PoolBelowPlan
    severity: warning
    per: pool
    fires: spaces_canary_pool_stuck{$match} == 1
    # Longer than a launch. It takes four readings.
    for: 16m
    summary: Warm pool {{ $labels.pool }} does not reach its planned size
    description: >-
      It is below what its plan wants and gets no nodes, or holds nodes that no Space can use, or its plan cannot be
      read. `spaces-canary pool show --plan FILE` names those nodes and says whether the plan
      was applied, and `spaces-canary doctor -n NAMESPACE` what the placeholders wait for.

  - name: EmptyPool
    severity: warning
    per: probe
    fires: spaces_canary_probe_recent_empty_pools{$match} >= 5
    until: spaces_canary_warm_nodes{$match} > 0 or spaces_canary_probe_pool_paused{$match} == 1
    quietAfter: {alerts: [SlowStarts, NotCounting, PoolBelowPlan]}
    summary: Probe {{ $labels.probe }} finds no warm node
    description: >-
      The pool is not paused, yet the last 5 probes found no warm node for their template. Users will wait for a node
      once the spare room is gone. `spaces-canary doctor -n NAMESPACE` says what the placeholders wait for.

  - name: BudgetBurn
    severity: warning
    per: probe
    fires: |-
      round(sum by (probe) (increase(spaces_canary_probe_counted_total{good="false", $match}[1d]))) >= 5
      > 3 * (1 - max by (probe) (spaces_canary_probe_objective_ratio{$match}))
        * sum by (probe) (increase(spaces_canary_probe_counted_total{$match}[1d]))
    for: 30m
    until: |-
      sum by (probe) (increase(spaces_canary_probe_counted_total{good="false", $match}[1d]))
      <= (1 - max by (probe) (spaces_canary_probe_objective_ratio{$match}))
        * sum by (probe) (increase(spaces_canary_probe_counted_total{$match}[1d]))
    quietAfter: {alerts: [SlowStarts], within: 1d}
    summary: Probe {{ $labels.probe }} is on course to miss its objective
    description: >-
      Over the last day, bad probes came at more than three times the rate that the objective allows. Look for a cause
      or an hour that they share in `spaces-canary explain --last --state-namespace $stateNamespace`.

  - name: SlowUsers
    severity: warning
    per: space_namespace
    fires: increase(spaces_canary_team_over_budget_total{$match}[1d]) > 0
    summary: Users in {{ $labels.space_namespace }} are on course to miss their objective
    description: >-
      Their own Spaces start late at over twice the rate that their promise allows, whatever the probes say. For the
      promise, the template, the cause and whether it is resumes, run `kubectl -n $releaseNamespace exec deployment/spaces-canary
      -- spaces-canary report -n NAMESPACE --since 7d`.

  - name: LowCoverage
    severity: warning
    per: probe
    fires: |-
      round(
        sum by (probe) (increase(spaces_canary_probe_due_total{$match}[1d]))
        - sum by (probe) (increase(spaces_canary_probe_causes_total{cause="pool-paused", $match}[1d]))
        - sum by (probe) (increase(spaces_canary_probe_counted_total{$match}[1d]))
      ) >= 4
      > (1 - max by (probe) (spaces_canary_probe_min_coverage_ratio{$match})) * (
        sum by (probe) (increase(spaces_canary_probe_due_total{$match}[1d]))
        - sum by (probe) (increase(spaces_canary_probe_causes_total{cause="pool-paused", $match}[1d]))
      )
    # Long enough for NotCounting to come first when no probe ends.
    for: 2h
    # Half way back to full coverage, give or take the slot that is being probed.
    until: |-
      sum by (probe) (increase(spaces_canary_probe_counted_total{$match}[1d])) + 1
      >= (1 + max by (probe) (spaces_canary_probe_min_coverage_ratio{$match})) / 2 * (
        sum by (probe) (increase(spaces_canary_probe_due_total{$match}[1d]))
        - sum by (probe) (increase(spaces_canary_probe_causes_total{cause="pool-paused", $match}[1d]))
      )
    # Probes take turns, so one that waits for nodes takes the others' slots too.
    quietAfter: {alerts: [NoHeartbeat, SlowStarts, NotCounting, Leftovers], within: 1d, ofAnyProbe: true}
    summary: Too few slots of probe {{ $labels.probe }} are measured
    description: >-
      Over the last day, a smaller share of its slots counted than report.min_coverage asks for, so its objective
      cannot be called met. `spaces-canary explain --last --state-namespace $stateNamespace` names the gate that skips it.

  - name: EvictedUser
    severity: warning
    per: probe
    fires: increase(spaces_canary_probe_causes_total{cause="evicted-user", $match}[6h]) > 0
    summary: Probe {{ $labels.probe }} evicted a user's workload
    description: >-
      `spaces-canary explain --last --state-namespace $stateNamespace` says whose: tell them. Probes stay out of that
      queue for safety.eviction_pause. Leave the queue spare quota, or give the probe a lower priority class.

  - name: DroppedSamples
    severity: warning
    fires: increase(spaces_canary_outbox_dropped_total{$match}[6h]) > 0
    summary: Samples for CloudWatch were dropped
    description: >-
      The outbox was full, or its entries were too old or invalid, so CloudWatch's history has a gap.
      `kubectl -n $releaseNamespace logs deployment/spaces-canary` says why publishing fails.
