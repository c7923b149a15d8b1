# Scrape the managers of one swarm under one job name: each rule judges a job as a whole.
groups:
  - name: nodekeeper
    rules:
      - alert: NodekeeperNoLeader
        # A copy that cannot be scraped has no series. The second half notices a job that has lost them all.
        expr: |
          max by (job) (nodekeeper_leader) == 0
          or (group by (job) (last_over_time(nodekeeper_leader[1d])) unless group by (job) (nodekeeper_leader))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No copy of nodekeeper in {{ $labels.job }} holds the lease, so dead nodes stay.
          action: Run "nodekeeper status" and "systemctl status nodekeeper" on a manager. A dry run takes no lease.

      - alert: NodekeeperCloudUnreadable
        # An idle holder reads every service.audit, 5 minutes by default. Raise the 1200 if you raise that.
        # The last two lines serve a holder of an older version, which tells groups apart only by name.
        expr: |
          min by (job, group, provider, id) (nodekeeper_cloud_group_readable) == 0
          or time() - max by (job, group, provider, id) (nodekeeper_cloud_group_last_success_timestamp_seconds) > 1200
          or on (job, group) min by (job, group) (nodekeeper_group_readable) == 0
          or on (job, group) time() - max by (job, group) (nodekeeper_last_success_timestamp_seconds) > 1200
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: nodekeeper cannot read the group {{ $labels.group }}{{ with $labels.id }} ({{ . }}){{ end }}, so it removes none of its nodes.
          action: Run "nodekeeper config check --live" on a manager.

      - alert: NodekeeperBrakeHeld
        expr: max by (job) (nodekeeper_held_nodes{rule="brake"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The brake holds {{ $value }} nodes that are Down while their machines run.
          action: Check the network between the workers and the managers. "nodekeeper plan" lists the nodes.

      - alert: NodekeeperPausedTooLong
        expr: max by (job) (nodekeeper_paused) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: nodekeeper in {{ $labels.job }} has been paused for four hours.
          action: Run "nodekeeper status" to see the pause, and "nodekeeper resume" to end it.

      - alert: NodekeeperFailedNodes
        expr: max by (job, group) (nodekeeper_nodes{class="failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nodes of {{ $labels.group }} that are Down while their machines run: {{ $value }}."
          action: Run "nodekeeper explain NODE", and fix the machine before policy.failed.grace ends.

      - alert: NodekeeperQuorumLost
        expr: max by (job) (nodekeeper_manager_losses_tolerated) < 0
        labels: {severity: critical}
        annotations:
          summary: The swarm of {{ $labels.job }} has no leader. Its containers run on, but nothing is scheduled.
          action: Start the missing managers. "nodekeeper doctor" on a manager says more.

      - alert: NodekeeperQuorumAtRisk
        # A single manager is a choice, and raises nothing.
        expr: |
          min by (job) (nodekeeper_manager_losses_tolerated) == 0
          and max by (job) (nodekeeper_managers{state="reachable"}) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The swarm of {{ $labels.job }} loses its quorum if one more manager goes.
          action: Run "nodekeeper doctor" on a manager.

      - alert: NodekeeperManagerUnreachable
        expr: max by (job) (nodekeeper_managers{state="unreachable"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Managers of {{ $labels.job }} that are Unreachable: {{ $value }}."
          action: Run "nodekeeper plan" to see why each stays.

      - alert: NodekeeperManagerNotReplaced
        expr: max by (job, kind) (nodekeeper_alerts) > 0
        labels: {severity: critical}
        annotations:
          summary: "nodekeeper cannot replace a manager of {{ $labels.job }}: {{ $labels.kind }}."
          action: Run "nodekeeper doctor" on a manager.

      - alert: NodekeeperTrouble
        # A pause is on the list too, and has a more patient alert of its own.
        expr: max by (job, kind) (nodekeeper_troubles{kind!="paused"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "nodekeeper finds trouble in {{ $labels.job }}: {{ $labels.kind }}."
          action: Run "nodekeeper doctor" on a manager.

      - alert: NodekeeperBackupsFailing
        expr: max by (job) (nodekeeper_backup_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The backups of {{ $labels.job }} are failing.
          action: Run "nodekeeper backup" on a manager to see why.
