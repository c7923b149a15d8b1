# nodekeeper's settings. Set one cloud, then:
#
#   nodekeeper config init             prints the lines for this swarm's groups
#   nodekeeper config check --live     tries the engine and the cloud
#   nodekeeper plan                    shows what would be removed
#   systemctl enable --now nodekeeper
#
# Remove the "#" from the lines that you need. Values are the defaults unless marked as examples.
# Credentials do not go here: nodekeeper uses the machine's own identity.

# The owner written on adopted nodes. Use the same name on every manager.
#name: default

#azure:
#  subscription: 00000000-0000-0000-0000-000000000000   # example
#  resource_group: swarm                                # example
#  scale_sets: [workers]                                # example; empty means every set in the resource group
#  cloud: public                                        # public, usgov or china

#aws:
#  region: eu-west-1            # example; the instance's own region is not looked up
#  groups: [workers]            # example
#  tags: []                     # groups that have all of these, each written Key=value
#  lifecycle_hook: ""           # the termination hook to answer once a node is drained

#command:                       # for any other cloud
#  list: []                     # a program that lists the machines, and its arguments
#  delete: []                   # one that deletes a machine, for retire --cascade
#  resize: []                   # one that sets a group's size, for scale.groups
#  timeout: 30s

# Hostname globs for nodes that are a group's, though their names do not show it.
# A Down node that fits one is removed once its address is free, so keep them narrow.
#claim: []

# What happens to each class of Down node, and how long after it went Down.
#policy:
#  overprovisioned: {action: remove, grace: 10s}
#  scaled_in: {action: remove, grace: 10s}
#  replaced: {action: remove, grace: 10s}
#  superseded: {action: remove, grace: 10s}
#  failed: {action: remove, grace: 1h}     # its machine still runs; keep, remove or repair
#  stopped: {action: keep, grace: 24h}
#  sick: {action: keep, grace: 2m}         # Ready, but it starts no tasks; keep or pause
#  brake: {nodes: 1, percent: 30}          # above both, failed nodes are held
#  min_managers: 3

# Promote workers of these groups, best first, while the swarm has fewer managers than count.
#managers:
#  groups: []                   # empty means never promote
#  count: 3
#  settle: 30s                  # how long a candidate must have been Ready and unchanged

# Add machines for pending tasks, and delete those that nothing needs.
#scale:
#  groups: []                   # best first, each written like workers=1:20; empty means never scale
#  out_after: 10s
#  in_after: 10m
#  boot: 15m

# Spread the services that are labelled nodekeeper.rebalance=true, once the nodes have been unchanged this long.
#rebalance:
#  after: 5m

#labels:
#  cloud: true                  # write zone, size, spot and pool, and the group's label tags
#  inherit: []                  # globs of label keys that a machine's new node takes over

# Where the lease holder keeps the join record, for "systemctl enable --now nodekeeper-agent".
#join:
#  secret: ""                   # a Secrets Manager name or ARN, or a Key Vault secret's URL
#  address_pool: ""             # for the overlay networks of a swarm that the agent creates; empty lets it choose
#  poll: 30s                    # how often an agent reads it

# Encrypted backups, and recovery from the loss of the managers. Keep the key outside the swarm.
#backup:
#  store: ""                    # s3://BUCKET/PREFIX, https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX, or a folder
#  key_secret: ""               # named like join.secret
#  key_file: ""                 # or a file from age-keygen
#  interval: 1h
#  keep: 7d
#recovery:
#  auto: false
#  after: 2m

#drain:
#  enabled: true
#  poll: 15s
#  timeout: 5m

# Roll back a service update that has been stuck this long. 0s is off.
#updates:
#  timeout: 0s

#service:
#  listen: 127.0.0.1:9477       # health, status and metrics, with no authentication
#  resync: 30s
#  audit: 5m
#  lease: 30s
#  dry_run: false               # report, and write nothing

#notify:
#  url_file: ""                 # a file that holds the webhook's URL
#  format: json                 # json or slack

#docker:
#  host: ""                     # empty means DOCKER_HOST, or else the local socket
#  context: ""                  # a docker context, in place of host

#log:
#  level: info
#  format: text
