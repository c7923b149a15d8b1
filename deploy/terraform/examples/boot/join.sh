#!/bin/sh
# Starts the swarm on the manager, or joins it on a worker. Cloud-init runs it once.
# It reads swarm.json beside it, and passes the join token through token-store.sh.
set -eu

cd "$(dirname "$0")"
role=$(jq -r .role swarm.json)
manager=$(jq -r .manager_address swarm.json)

# The manager may boot after the workers, and a new cloud role can take ten minutes to apply.
retry() {
	tries=120
	until "$@"; do
		tries=$((tries - 1))
		[ "$tries" -gt 0 ] || {
			echo "gave up on $1" >&2
			return 1
		}
		sleep 10
	done
}

publish_token() {
	token=$(docker swarm join-token --quiet worker) && printf %s "$token" | ./token-store.sh put
}

join_swarm() {
	token=$(./token-store.sh get) || return 1
	docker swarm join --token "$token" "$manager:2377" && return
	# A join that timed out goes on in the background, and the engine refuses another until it has left.
	docker swarm leave --force || true
	return 1
}

systemctl enable --now docker
if [ "$role" = manager ]; then
	retry docker swarm init --advertise-addr "$manager"
	retry publish_token
else
	retry join_swarm
fi
