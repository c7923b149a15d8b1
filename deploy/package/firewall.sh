#!/bin/sh
# Keeps containers from the addresses at which a cloud gives out this machine's secrets. Usage: firewall.sh on|off
# Docker sends what it forwards through the chain DOCKER-USER, and leaves that chain's rules alone.
# The machine's own traffic does not pass there, and nor does that of a container on the host's network.
set -eu

# Azure's WireServer serves the protected settings of extensions. It is the DNS server too, so only two ports are closed.
wireserver=168.63.129.16
# The metadata service gives the machine's identity, on both clouds.
metadata=169.254.169.254

# Usage: rule ACTION ADDRESS PORT
rule() {
	iptables --wait "$1" DOCKER-USER --destination "$2" --protocol tcp --dport "$3" --match comment --comment nodekeeper --jump DROP
}
block() { rule --check "$@" 2>/dev/null || rule --insert "$@"; }
allow() { ! rule --check "$@" 2>/dev/null || rule --delete "$@"; }

case ${1:-} in
on)
	iptables --wait --list-rules DOCKER-USER >/dev/null 2>&1 || iptables --wait --new-chain DOCKER-USER
	block "$wireserver" 80
	block "$wireserver" 32526
	# The service runs where a node is a manager, or may become one. That identity can write the join record.
	if systemctl is-enabled --quiet nodekeeper; then
		block "$metadata" 80
	else
		allow "$metadata" 80
	fi
	;;
off)
	allow "$wireserver" 80
	allow "$wireserver" 32526
	allow "$metadata" 80
	;;
*)
	echo 'usage: firewall.sh on|off' >&2
	exit 2
	;;
esac
