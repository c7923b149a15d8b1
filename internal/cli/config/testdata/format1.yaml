name: blue
docker: {host: "tcp://manager:2376"}
azure:
  subscription: 00000000-0000-0000-0000-000000000001
  resource_group: swarm
  scale_sets: [agents]
  cloud: usgov
  endpoint: https://arm.example
aws:
  region: eu-west-1
  groups: [workers]
  tags: ["Swarm=prod"]
  lifecycle_hook: leaving
claim: ["EC2AMAZ-*"]
policy:
  overprovisioned: {action: keep, grace: 1s}
  scaled_in: {action: keep, grace: 2s}
  replaced: {action: keep, grace: 3s}
  superseded: {action: keep, grace: 4s}
  failed: {action: repair, grace: 5s}
  stopped: {action: remove, grace: 6s}
  brake: {nodes: 1, percent: 10}
  min_managers: 5
drain: {enabled: false, poll: 3m, timeout: 4m}
updates: {timeout: 10m}
service: {listen: ":1", resync: 1m, audit: 1h, lease: 2m, dry_run: true}
notify: {url: "", url_file: /run/secrets/webhook, format: slack}
log: {level: debug, format: json}
