#!/bin/sh
set -eu

# This runs during an upgrade too. On a real removal dpkg passes "remove", and rpm passes 0.
case $1 in
remove | 0) [ ! -d /run/systemd/system ] || systemctl disable --quiet --now nodekeeper nodekeeper-agent nodekeeper-label nodekeeper-firewall ;;
esac
