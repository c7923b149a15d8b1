#!/bin/sh
set -eu

[ ! -d /run/systemd/system ] || systemctl daemon-reload
