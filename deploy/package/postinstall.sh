#!/bin/sh
set -eu

# The unit cannot start without the docker group. If Docker comes later, its package uses this one.
getent group docker >/dev/null || groupadd --system docker
getent group nodekeeper >/dev/null || groupadd --system nodekeeper
getent passwd nodekeeper >/dev/null ||
	useradd --system --gid nodekeeper --home-dir /nonexistent --no-create-home --shell /usr/sbin/nologin nodekeeper

# The settings can hold a webhook's URL, so only root and the service read them.
[ ! -f /etc/nodekeeper/nodekeeper.yaml ] || chgrp nodekeeper /etc/nodekeeper/nodekeeper.yaml

[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
# install.sh restarts once its settings are in place: the new binary must not act on the old ones.
[ -n "${DEFER_NODEKEEPER_RESTART:-}" ] || systemctl try-restart nodekeeper nodekeeper-agent ||
	echo 'nodekeeper did not restart; see journalctl -u nodekeeper -u nodekeeper-agent' >&2
