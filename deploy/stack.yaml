# Runs nodekeeper on every manager, as a swarm service. docs/install.md says what that loses against systemd.
#
#   IMAGE=nodekeeper:TAG SETTINGS=$PWD/nodekeeper.yaml docker --context default stack deploy -c stack.yaml nodekeeper
version: "3.8"

services:
  nodekeeper:
    image: ${IMAGE:?set IMAGE to the image of nodekeeper}
    command: [run, --config, /etc/nodekeeper/nodekeeper.yaml]
    # The lease and the history name the copy that acted by its hostname.
    hostname: "{{.Node.Hostname}}"
    # The cloud's credentials come from the metadata service, which a hop limit of 1 hides from bridged containers.
    networks: [host]
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      # A backup passes through here, already encrypted.
      - {type: tmpfs, target: /tmp}
    configs:
      - {source: settings, target: /etc/nodekeeper/nodekeeper.yaml}
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 60s
    deploy:
      mode: global
      placement:
        constraints: [node.role == manager]
      restart_policy: {condition: any, delay: 5s}
      # The old copy must free its port first. One that exits on bad settings undoes the update.
      update_config: {order: stop-first, monitor: 15s, failure_action: rollback}

networks:
  host: {external: true, name: host}

configs:
  settings:
    file: ${SETTINGS:?set SETTINGS to the absolute path of the settings file}
    # Swarm cannot change a config, so new settings need a new name.
    name: nodekeeper-settings-${SETTINGS_VERSION:-1}
