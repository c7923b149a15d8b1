#!/bin/sh
# Puts the join token in Key Vault (from standard input) or gets it, as the VM's managed identity.
set -eu

secret_url="$(jq -r .secret_url swarm.json)?api-version=7.4"
client_id=$(jq -r .client_id swarm.json)

request() { curl --fail --silent --show-error --max-time 30 "$@"; }

reply=$(request --noproxy '*' --header Metadata:true --get \
	--data api-version=2018-02-01 \
	--data-urlencode resource=https://vault.azure.net \
	--data-urlencode "client_id=$client_id" \
	http://169.254.169.254/metadata/identity/oauth2/token)

# In a file, so that the access token stays out of the process list.
authorization=$(mktemp)
trap 'rm -f "$authorization"' EXIT
printf %s "$reply" | jq -r '"Authorization: Bearer " + .access_token' >"$authorization"

case $1 in
put)
	jq -Rs '{value: .}' |
		request --header "@$authorization" --header Content-Type:application/json --request PUT --data @- "$secret_url" >/dev/null
	;;
get)
	reply=$(request --header "@$authorization" "$secret_url")
	printf %s "$reply" | jq -er .value
	;;
esac
