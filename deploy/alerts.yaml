# Prometheus alert rules. They take a group's name to be unique; if it is not, add a label to each `by`.
groups:
  - name: soloist
    rules:
      - alert: SoloistNoLeader
        expr: sum by (group) (soloist_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Nobody leads {{ $labels.group }}, so its workloads are not kept running."
      - alert: SoloistGroupGone
        expr: count by (group) (last_over_time(soloist_leader[1h])) unless count by (group) (soloist_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.group }} can be scraped."
      - alert: SoloistSeveralLeaders
        expr: sum by (group) (soloist_leader) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has several leaders. Check that its members use the same lease store."
      - alert: SoloistNoStandby
        expr: max by (group) (soloist_standbys) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nobody could take over {{ $labels.group }}."
      - alert: SoloistLeaderFlapping
        expr: max by (group) (increase(soloist_leader_transitions_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} keeps changing its leader."
      - alert: SoloistStoreDown
        expr: soloist_store_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the lease store of {{ $labels.group }}."
      - alert: SoloistStoreSlow
        expr: histogram_quantile(0.99, sum by (group, le) (rate(soloist_store_call_duration_seconds_bucket[10m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls to the lease store of {{ $labels.group }} take over a second."
      - alert: SoloistGuardKilled
        expr: increase(soloist_guard_kills_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost the lease of {{ $labels.group }} or its guard, and its workloads were ended."
      - alert: SoloistWorkloadUnhealthy
        expr: soloist_workload_healthy{type!~"task|batch"} == 0 unless on (group, workload) soloist_workload_phase{phase="stopped"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} of {{ $labels.group }} is not healthy, or its last run failed."
      - alert: SoloistWorkloadFailed
        expr: soloist_workload_phase{phase="failed"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.workload }} of {{ $labels.group }} has failed."
      - alert: SoloistWorkloadRestarting
        expr: increase(soloist_workload_restarts_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} of {{ $labels.group }} keeps restarting."
      - alert: SoloistCronMissed
        expr: max by (group, workload) (soloist_cron_missed_runs_total) > max by (group, workload) (min_over_time(soloist_cron_missed_runs_total[1h]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} of {{ $labels.group }} has missed a run in the last hour."
      - alert: SoloistLogLinesDropped
        expr: increase(soloist_log_lines_dropped_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.workload }} of {{ $labels.group }} prints faster than its output can be kept."
      - alert: SoloistHubDisconnected
        expr: soloist_hub_connected == 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its hub."
      - alert: SoloistHubGroupUnled
        expr: soloist_hub_group_led == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The hub sees no leader of {{ $labels.group }}."
