rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy swarm and a short handover raise nothing
    interval: 1m
    input_series:
      - {series: 'nodekeeper_leader{job="prod",instance="m1"}', values: 1x10 0x50}
      - {series: 'nodekeeper_leader{job="prod",instance="m2"}', values: 0x12 1x48}
      - {series: 'nodekeeper_paused{job="prod",instance="m2"}', values: 0x60}
      - {series: 'nodekeeper_group_readable{job="prod",group="web"}', values: 1x20 0x3 1x35}
      - {series: 'nodekeeper_last_success_timestamp_seconds{job="prod",group="web"}', values: 0+60x60}
      - {series: 'nodekeeper_held_nodes{job="prod",rule="lock"}', values: 2x60}
      - {series: 'nodekeeper_nodes{job="prod",group="web",class="healthy"}', values: 9x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: one swarm has only standbys, one has vanished, and one is well
    interval: 1m
    input_series:
      - {series: 'nodekeeper_leader{job="standbys",instance="m1"}', values: 0x30}
      - {series: 'nodekeeper_leader{job="vanished",instance="m1"}', values: 1x5 stale}
      - {series: 'nodekeeper_leader{job="well",instance="m1"}', values: 1x30}
    alert_rule_test:
      - {alertname: NodekeeperNoLeader, eval_time: 4m, exp_alerts: []}
      - alertname: NodekeeperNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: standbys}
            exp_annotations:
              summary: No copy of nodekeeper in standbys holds the lease, so dead nodes stay.
              action: &no_leader Run "nodekeeper status" and "systemctl status nodekeeper" on a manager. A dry run takes no lease.
          - exp_labels: {severity: warning, job: vanished}
            exp_annotations:
              summary: No copy of nodekeeper in vanished holds the lease, so dead nodes stay.
              action: *no_leader

  - name: one group was never readable, and the reads of another stopped
    interval: 1m
    input_series:
      - {series: 'nodekeeper_group_readable{job="prod",group="denied"}', values: 0x60}
      - {series: 'nodekeeper_group_readable{job="prod",group="stale"}', values: 1x60}
      - {series: 'nodekeeper_last_success_timestamp_seconds{job="prod",group="stale"}', values: 60x60}
    alert_rule_test:
      - {alertname: NodekeeperCloudUnreadable, eval_time: 14m, exp_alerts: []}
      - alertname: NodekeeperCloudUnreadable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: prod, group: denied}
            exp_annotations:
              summary: nodekeeper cannot read the group denied, so it removes none of its nodes.
              action: &unreadable Run "nodekeeper config check --live" on a manager.
          - exp_labels: {severity: warning, job: prod, group: stale}
            exp_annotations:
              summary: nodekeeper cannot read the group stale, so it removes none of its nodes.
              action: *unreadable

  - name: three groups have one name, and the readable one hides neither of the others
    interval: 1m
    input_series:
      - {series: 'nodekeeper_cloud_group_readable{job="prod",group="web",provider="aws",id="well"}', values: 1x60}
      - {series: 'nodekeeper_cloud_group_readable{job="prod",group="web",provider="azure",id="denied"}', values: 0x60}
      - {series: 'nodekeeper_cloud_group_readable{job="prod",group="web",provider="azure",id="stale"}', values: 1x60}
      - {series: 'nodekeeper_cloud_group_last_success_timestamp_seconds{job="prod",group="web",provider="aws",id="well"}', values: 0+60x60}
      - {series: 'nodekeeper_cloud_group_last_success_timestamp_seconds{job="prod",group="web",provider="azure",id="stale"}', values: 60x60}
      - {series: 'nodekeeper_group_readable{job="prod",group="web"}', values: 0x60}
      - {series: 'nodekeeper_last_success_timestamp_seconds{job="prod",group="web"}', values: 60x60}
    alert_rule_test:
      - alertname: NodekeeperCloudUnreadable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: prod, group: web, provider: azure, id: denied}
            exp_annotations:
              summary: nodekeeper cannot read the group web (denied), so it removes none of its nodes.
              action: *unreadable
          - exp_labels: {severity: warning, job: prod, group: web, provider: azure, id: stale}
            exp_annotations:
              summary: nodekeeper cannot read the group web (stale), so it removes none of its nodes.
              action: *unreadable

  - name: a partition trips the brake
    interval: 1m
    input_series:
      - {series: 'nodekeeper_held_nodes{job="prod",rule="brake"}', values: 4x30}
      - {series: 'nodekeeper_nodes{job="prod",group="web",class="failed"}', values: 4x30}
    alert_rule_test:
      - {alertname: NodekeeperBrakeHeld, eval_time: 4m, exp_alerts: []}
      - alertname: NodekeeperBrakeHeld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: prod}
            exp_annotations:
              summary: The brake holds 4 nodes that are Down while their machines run.
              action: Check the network between the workers and the managers. "nodekeeper plan" lists the nodes.
      - {alertname: NodekeeperFailedNodes, eval_time: 14m, exp_alerts: []}
      - alertname: NodekeeperFailedNodes
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: prod, group: web}
            exp_annotations:
              summary: "Nodes of web that are Down while their machines run: 4."
              action: Run "nodekeeper explain NODE", and fix the machine before policy.failed.grace ends.

  - name: a pause is forgotten
    interval: 1m
    input_series:
      - {series: 'nodekeeper_paused{job="prod",instance="m1"}', values: 1x300}
    alert_rule_test:
      - {alertname: NodekeeperPausedTooLong, eval_time: 3h59m, exp_alerts: []}
      - alertname: NodekeeperPausedTooLong
        eval_time: 4h1m
        exp_alerts:
          - exp_labels: {severity: warning, job: prod}
            exp_annotations:
              summary: nodekeeper in prod has been paused for four hours.
              action: Run "nodekeeper status" to see the pause, and "nodekeeper resume" to end it.

  - name: one swarm has lost a manager, one its quorum, and one has a single manager
    interval: 1m
    input_series:
      - {series: 'nodekeeper_manager_losses_tolerated{job="short",instance="m1"}', values: 0x30}
      - {series: 'nodekeeper_managers{job="short",instance="m1",state="reachable"}', values: 2x30}
      - {series: 'nodekeeper_managers{job="short",instance="m1",state="unreachable"}', values: 1x30}
      - {series: 'nodekeeper_alerts{job="short",instance="m1",kind="promotion-failed"}', values: 1x30}
      - {series: 'nodekeeper_manager_losses_tolerated{job="lost",instance="m1"}', values: -1x30}
      - {series: 'nodekeeper_manager_losses_tolerated{job="single",instance="m1"}', values: 0x30}
      - {series: 'nodekeeper_managers{job="single",instance="m1",state="reachable"}', values: 1x30}
    alert_rule_test:
      - {alertname: NodekeeperQuorumAtRisk, eval_time: 4m, exp_alerts: []}
      - alertname: NodekeeperQuorumAtRisk
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: short}
            exp_annotations:
              summary: The swarm of short loses its quorum if one more manager goes.
              action: Run "nodekeeper doctor" on a manager.
      - alertname: NodekeeperQuorumLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: lost}
            exp_annotations:
              summary: The swarm of lost has no leader. Its containers run on, but nothing is scheduled.
              action: Start the missing managers. "nodekeeper doctor" on a manager says more.
      - alertname: NodekeeperManagerUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: short}
            exp_annotations:
              summary: "Managers of short that are Unreachable: 1."
              action: Run "nodekeeper plan" to see why each stays.
      - alertname: NodekeeperManagerNotReplaced
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: short, kind: promotion-failed}
            exp_annotations:
              summary: "nodekeeper cannot replace a manager of short: promotion-failed."
              action: Run "nodekeeper doctor" on a manager.

  - name: trouble that lasts raises an alert, and a pause or a passing one does not
    interval: 1m
    input_series:
      - {series: 'nodekeeper_troubles{job="prod",instance="m1",kind="not-ready"}', values: 2x20}
      - {series: 'nodekeeper_troubles{job="prod",instance="m1",kind="paused"}', values: 1x20}
      - {series: 'nodekeeper_troubles{job="prod",instance="m1",kind="quorum"}', values: _x10 1x5}
    alert_rule_test:
      - alertname: NodekeeperTrouble
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: prod, kind: not-ready}
            exp_annotations:
              summary: "nodekeeper finds trouble in prod: not-ready."
              action: Run "nodekeeper doctor" on a manager.

  - interval: 1m
    input_series:
      - {series: 'nodekeeper_backup_failing{job="failing"}', values: 1x20}
      - {series: 'nodekeeper_backup_failing{job="once"}', values: 1 0x20}
    alert_rule_test:
      - alertname: NodekeeperBackupsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: failing}
            exp_annotations:
              summary: The backups of failing are failing.
              action: Run "nodekeeper backup" on a manager to see why.
