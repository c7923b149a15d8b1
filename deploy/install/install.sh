#!/bin/sh
# Installs, upgrades or removes nodekeeper on one machine. Run it as root.
#
#   install.sh [install]   reads the variables below
#   install.sh uninstall   removes the package and its settings; the swarm is not touched
#
#   PACKAGE_URL      https, http, s3 or file URL of a deb or rpm
#   PACKAGE_SHA256   its checksum
#   SETTINGS_BASE64  the settings file; if empty, the installed one is kept
#   AZURE_CLIENT_ID  a user-assigned identity; read together with SETTINGS_BASE64
#   AGENT            off, on, or only for a worker; if empty, it stays as it is
#   LABEL_ENGINE     on or off: the unit nodekeeper-label; if empty, it stays as it is
#   BLOCK_METADATA   the same for nodekeeper-firewall
#   ONLY_IF_ABSENT   if set, a machine that has nodekeeper is left as it is
set -eu
umask 077
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

binary=/usr/bin/nodekeeper
unit=/usr/lib/systemd/system/nodekeeper.service
agent_unit=/usr/lib/systemd/system/nodekeeper-agent.service
settings=/etc/nodekeeper/nodekeeper.yaml
identity=/etc/nodekeeper/identity
# The installed package is kept, so that a failed upgrade can go back to it.
kept=/var/cache/nodekeeper/package
# What this script last started. The files alone do not show what the running process has read.
started=/run/nodekeeper-install.started

say() { printf 'nodekeeper install: %s\n' "$*"; }
die() { say "$*" >&2; exit 1; }
digest() { sha256sum <"$1" | cut -d ' ' -f 1; }

# Two files that are both absent are the same.
same() {
	if [ -f "$1" ] && [ -f "$2" ]; then
		[ "$(digest "$1")" = "$(digest "$2")" ]
	else
		[ ! -f "$1" ] && [ ! -f "$2" ]
	fi
}

# Makes $2 what $1 is, in one step: a copy, or absent.
mirror() {
	if [ -f "$1" ]; then
		cp -p "$1" "$2.new" && mv -f "$2.new" "$2"
	else
		rm -f "$2"
	fi
}

check_inputs() {
	case $PACKAGE_URL in
	*[![:graph:]]* | *[\"\\]*) die 'PACKAGE_URL holds a space, a double quote or a backslash; percent-encode it' ;;
	https://?* | http://?* | s3://?* | file:///?*) ;;
	*) die 'set PACKAGE_URL to the https, http, s3 or file URL of a deb or rpm' ;;
	esac
	case ${#PACKAGE_SHA256}:$PACKAGE_SHA256 in
	*:*[!0-9a-fA-F]*) die 'PACKAGE_SHA256 must be hex digits only' ;;
	64:*) ;;
	*) die 'set PACKAGE_SHA256 to the 64 hex digits of the checksum' ;;
	esac
	case $AZURE_CLIENT_ID in
	*[!0-9a-fA-F-]*) die 'AZURE_CLIENT_ID must be a GUID' ;;
	esac
	for value in "$LABEL_ENGINE" "$BLOCK_METADATA"; do
		case $value in
		on | off | '') ;;
		*) die 'LABEL_ENGINE and BLOCK_METADATA must be on or off' ;;
		esac
	done
}

# Lists the services for which "systemctl $1" holds.
services_where() {
	for name in nodekeeper nodekeeper-agent; do
		! systemctl "$1" --quiet "$name" 2>/dev/null || printf '%s ' "$name"
	done
}

among() { case " $2" in *" $1 "*) ;; *) return 1 ;; esac; }

choose_services() {
	case $AGENT in
	off) services='nodekeeper ' ;;
	on) services='nodekeeper nodekeeper-agent ' ;;
	only) services='nodekeeper-agent ' ;;
	'')
		services=$(services_where is-enabled)
		among nodekeeper-agent "$services" || services='nodekeeper '
		;;
	*) die 'AGENT must be off, on or only' ;;
	esac
}

# Disables the services that are not among $1, and stops those not among $2. An older package has no agent.
turn_off_all_but() {
	for name in $(services_where is-enabled); do
		among "$name" "$1" || systemctl disable --quiet "$name"
	done
	for name in nodekeeper nodekeeper-agent; do
		among "$name" "$2" || systemctl stop "$name" 2>/dev/null || true
	done
}

stage_settings() {
	if [ -z "$SETTINGS_BASE64" ]; then
		[ -f "$settings" ] || die 'set SETTINGS_BASE64: this machine has no settings to keep'
		cp "$settings" "$work/nodekeeper.yaml"
		mirror "$identity" "$work/identity"
		return
	fi
	printf %s "$SETTINGS_BASE64" | base64 -d >"$work/nodekeeper.yaml" || die 'SETTINGS_BASE64 is not base64'
	[ -z "$AZURE_CLIENT_ID" ] || printf 'AZURE_CLIENT_ID=%s\n' "$AZURE_CLIENT_ID" >"$work/identity"
}

fetch() {
	case $PACKAGE_URL in
	s3://*) aws s3 cp --only-show-errors "$PACKAGE_URL" "$work/package" ;;
	*)
		# The URL can hold a token, so it stays out of the process list and the log.
		printf 'url = "%s"\n' "$PACKAGE_URL" |
			curl --disable --config - --globoff --fail --silent --show-error --location --proto-redir '=https,http' \
				--connect-timeout 20 --max-time 300 --retry 4 --retry-max-time 300 --output "$work/package"
		;;
	esac
}

download() {
	fetch || die 'could not download the package'
	actual=$(digest "$work/package")
	[ "$actual" = "$(printf %s "$PACKAGE_SHA256" | tr A-F a-f)" ] ||
		die "wrong checksum: the download has $actual, not $PACKAGE_SHA256"
}

format_of() {
	case $(od -A n -N 4 -t x1 "$1" | tr -d ' ') in
	213c6172) echo deb ;;
	edabeedb) echo rpm ;;
	esac
}

unpack() {
	mkdir "$2"
	case $(format_of "$1") in
	deb) dpkg-deb --extract "$1" "$2" ;;
	rpm) rpm2archive - <"$1" | tar -xz -C "$2" ;;
	esac && [ -x "$2$binary" ]
}

# Runs dpkg or rpm. On a machine that has just booted, another install often holds their lock.
with_package_lock() {
	tries=60
	until (umask 022 && DEFER_NODEKEEPER_RESTART=1 "$@") >"$work/log" 2>&1; do
		tries=$((tries - 1))
		if [ "$tries" -eq 0 ] || ! grep -qE 'locked by another process|transaction lock' "$work/log"; then
			cat "$work/log" >&2
			return 1
		fi
		say 'waiting for the package manager'
		sleep 5
	done
}

install_package() {
	case $(format_of "$1") in
	deb) with_package_lock dpkg --force-confold --install "$1" ;;
	rpm) with_package_lock rpm --upgrade --replacepkgs --oldpackage "$1" ;;
	esac
}

remove_package() {
	if dpkg-query --status nodekeeper >/dev/null 2>&1; then
		with_package_lock dpkg --purge nodekeeper
	elif rpm --query nodekeeper >/dev/null 2>&1; then
		with_package_lock rpm --erase nodekeeper
	fi
}

# True if the service starts, and is still the same process a moment later.
restart_service() {
	systemctl restart "$1" || return 1
	pid=$(systemctl show --property MainPID "$1")
	sleep 3
	systemctl is-active --quiet "$1" && [ "$(systemctl show --property MainPID "$1")" = "$pid" ]
}

save_install() {
	mkdir "$work/saved"
	for file in "$binary" "$unit" "$agent_unit" "$settings" "$identity"; do
		mirror "$file" "$work/saved/${file##*/}"
	done
	was_active=$(services_where is-active)
	was_enabled=$(services_where is-enabled)
}

restore_install() {
	turn_off_all_but "$was_enabled" "$was_active"
	if [ ! -f "$work/saved/nodekeeper" ]; then
		say 'taking the new package off again' >&2
		remove_package
		rm -f "$settings.rpmsave"
		[ ! -f "$work/saved/nodekeeper.yaml" ] || install -d -m 755 "${settings%/*}"
	elif ! same "$work/saved/nodekeeper" "$binary"; then
		# After an install by hand the kept package is absent or another version; the saved files still serve.
		if [ -f "$kept" ] && unpack "$kept" "$work/old" && same "$work/old$binary" "$work/saved/nodekeeper"; then
			install_package "$kept"
		fi
	fi
	for file in "$binary" "$unit" "$agent_unit" "$settings" "$identity"; do
		same "$work/saved/${file##*/}" "$file" || mirror "$work/saved/${file##*/}" "$file"
	done
	[ -f "$binary" ] || return 0
	systemctl daemon-reload
	for name in $was_enabled; do
		systemctl enable --quiet "$name"
	done
	for name in $was_active; do
		if [ "$phase" = restarting ]; then restart_service "$name"; else systemctl start "$name"; fi ||
			die "the earlier install is back, but does not start either; see journalctl -u $name"
	done
	say 'the earlier install is back' >&2
}

finish() {
	status=$?
	set +e
	trap '' HUP INT TERM
	case $phase in
	changing | restarting) (restore_install) ;;
	esac
	rm -rf "$work"
	exit "$status"
}

# Turns on or off a unit that Docker's own start runs. An older package has none.
switch_unit() {
	[ -f "${unit%/*}/$1.service" ] || return 0
	case $2 in
	off) systemctl disable --quiet --now "$1" ;;
	on) systemctl enable --quiet "$1" && { ! systemctl is-active --quiet docker || systemctl reload-or-restart "$1"; } ;;
	esac
}

switch_docker_units() {
	switch_unit nodekeeper-firewall "$BLOCK_METADATA" || die 'containers are not blocked; see journalctl -u nodekeeper-firewall'
	switch_unit nodekeeper-label "$LABEL_ENGINE" || say 'the engine has no label; see journalctl -u nodekeeper-label' >&2
}

package_is_current() { same "$work/package" "$kept" && same "$work/new$binary" "$binary"; }
settings_are_current() { same "$work/nodekeeper.yaml" "$settings" && same "$work/identity" "$identity"; }

describe_service() {
	for name in $services; do
		systemctl show --property InvocationID "$name"
	done
	sha256sum "$binary" "$settings" "$identity" 2>/dev/null || true
}

service_is_current() { [ "$was_active $was_enabled" = "$services $services" ] && [ "$(describe_service)" = "$(cat "$started" 2>/dev/null)" ]; }

install_nodekeeper() {
	: "${PACKAGE_URL:=}" "${PACKAGE_SHA256:=}" "${SETTINGS_BASE64:=}" "${AZURE_CLIENT_ID:=}" "${AGENT:=}" "${LABEL_ENGINE:=}" "${BLOCK_METADATA:=}"
	if [ -n "${ONLY_IF_ABSENT:-}" ] && [ -f "$binary" ]; then
		say 'already installed'
		return
	fi
	check_inputs
	choose_services
	stage_settings
	download
	unpack "$work/package" "$work/new" || die 'the download is not a nodekeeper deb or rpm that this machine can unpack'
	# The service will not have this shell's variables, so the check must not either.
	env -i "$work/new$binary" config check --config "$work/nodekeeper.yaml" >/dev/null ||
		die 'the new binary failed "config check"; nothing was changed'

	save_install
	if package_is_current && settings_are_current && service_is_current; then
		switch_docker_units
		say 'already up to date'
		return
	fi

	phase=changing
	turn_off_all_but "$services" "$services"
	package_is_current || install_package "$work/package" || die 'could not install the package'
	chgrp nodekeeper "$work/nodekeeper.yaml"
	chmod 640 "$work/nodekeeper.yaml"
	mirror "$work/nodekeeper.yaml" "$settings"
	mirror "$work/identity" "$identity"

	phase=restarting
	for name in $services; do
		if ! systemctl enable --quiet "$name" || ! restart_service "$name"; then
			journalctl --unit "$name" --lines 20 --no-pager >&2
			die "the service $name did not start"
		fi
	done
	mkdir -p "${kept%/*}"
	mirror "$work/package" "$kept"
	describe_service >"$started"
	phase=finished
	switch_docker_units
	say "running $(env -i "$binary" version)"
}

uninstall_nodekeeper() {
	remove_package || die 'could not remove the package'
	rm -rf "${settings%/*}" "${kept%/*}" "$started" /var/lib/nodekeeper
	say 'removed'
}

case ${1:-install} in
install | uninstall) ;;
*) die 'usage: install.sh [install|uninstall]' ;;
esac
[ "$(id -u)" -eq 0 ] || die 'run this as root'
[ -d /run/systemd/system ] || die 'this machine does not run systemd'

# Cloud-init and a cloud's agent can both start this on a new machine.
exec 9>/run/nodekeeper-install.lock
flock --wait 900 9 || die 'another install has not finished'

phase=checking
# Not under /tmp, which hardened images mount noexec.
work=$(mktemp -d /var/lib/nodekeeper-install.XXXXXX)
trap finish EXIT
trap 'exit 1' HUP INT TERM

"${1:-install}_nodekeeper"
