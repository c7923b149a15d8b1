#!/bin/sh
# Runs the Bicep that .ci/install-deploy-tools pins. Another version compiles to other JSON.
set -eu

CONDA_PREFIX=${NK_TOOLS:-$HOME/.cache/nodekeeper-tools}/conda
[ -x "$CONDA_PREFIX/bin/bicep" ] || {
	echo "$CONDA_PREFIX/bin/bicep is missing; run .ci/install-deploy-tools" >&2
	exit 1
}
# This build asks for an older .NET than the one that comes with it.
export CONDA_PREFIX DOTNET_ROOT="$CONDA_PREFIX/lib/dotnet" DOTNET_ROLL_FORWARD=Major DOTNET_CLI_TELEMETRY_OPTOUT=true
exec "$CONDA_PREFIX/bin/bicep" "$@"
