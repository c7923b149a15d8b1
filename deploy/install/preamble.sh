#!/bin/sh
# Goes in front of install.sh where a cloud cannot pass variables. A template puts base64
# in place of each marker, so the shell never parses a value.
set -eu
PACKAGE_URL=$(printf %s '@PACKAGE_URL@' | base64 -d)
PACKAGE_SHA256=$(printf %s '@PACKAGE_SHA256@' | base64 -d)
AZURE_CLIENT_ID=$(printf %s '@AZURE_CLIENT_ID@' | base64 -d)
AGENT=$(printf %s '@AGENT@' | base64 -d)
BLOCK_METADATA=$(printf %s '@BLOCK_METADATA@' | base64 -d)
SETTINGS_BASE64='@SETTINGS@'
export PACKAGE_URL PACKAGE_SHA256 AZURE_CLIENT_ID AGENT BLOCK_METADATA SETTINGS_BASE64 LABEL_ENGINE=on
