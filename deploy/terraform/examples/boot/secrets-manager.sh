#!/bin/sh
# Puts the join token in Secrets Manager (from standard input) or gets it, as the instance's role.
set -eu

secret=$(jq -r .secret_arn swarm.json)
region=$(jq -r .region swarm.json)

case $1 in
put) aws secretsmanager put-secret-value --region "$region" --secret-id "$secret" --secret-string file:///dev/stdin >/dev/null ;;
get) aws secretsmanager get-secret-value --region "$region" --secret-id "$secret" --query SecretString --output text ;;
esac
