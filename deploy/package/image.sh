#!/bin/sh
# Writes an OCI image archive with no daemon. Its one layer holds the binary and the CA certificates.
# Usage: image.sh ARCHIVE TAG BINARY...    Each binary's file is named after its architecture, such as amd64.
set -eu
umask 022
archive=$1 tag=$2
shift 2
case $tag in
'' | [.-]* | *[!A-Za-z0-9_.-]*)
	echo "image.sh: '$tag' cannot be an image's tag; use letters, digits, '_', '.' and '-'" >&2
	exit 2
	;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
layout=$work/layout root=$work/root type=application/vnd.oci.image
mkdir -p "$layout/blobs/sha256" "$root/usr/bin" "$root/etc/ssl/certs"

# Debian keeps Mozilla's roots apart from the system's bundle, which also has the build machine's private authorities.
certificates() {
	if [ -n "${CA_CERTIFICATES:-}" ]; then
		cat "$CA_CERTIFICATES"
	elif [ -d /usr/share/ca-certificates/mozilla ]; then
		awk 1 /usr/share/ca-certificates/mozilla/*.crt
	else
		cat /etc/ssl/certs/ca-certificates.crt 2>/dev/null || cat /etc/pki/tls/certs/ca-bundle.crt
	fi
}

# Fixed owners and times give the same files the same digest.
pack() { tar --owner=0 --group=0 --numeric-owner --mtime=@0 --sort=name "$@"; }

digest_of() { sha256sum <"$1" | cut -d ' ' -f 1; }

# Stores its input as a blob, and prints the blob's digest.
store() {
	cat >"$work/blob"
	digest=$(digest_of "$work/blob")
	mv "$work/blob" "$layout/blobs/sha256/$digest"
	echo "$digest"
}

# Prints the fields by which one document refers to a blob. Usage: refer KIND DIGEST
refer() { printf '"mediaType":"%s.%s","digest":"sha256:%s","size":%d' "$type" "$1" "$2" "$(wc -c <"$layout/blobs/sha256/$2")"; }

# Prints an entry of index.json. Usage: named KIND DIGEST TAG
# The containerd store keeps the name as it is written, and looks an image up by its full name.
named() {
	printf '{%s,"annotations":{"org.opencontainers.image.ref.name":"%s","io.containerd.image.name":"docker.io/library/nodekeeper:%s"}}' \
		"$(refer "$1" "$2")" "$3" "$3"
}

if ! certificates >"$root/etc/ssl/certs/ca-certificates.crt" || ! grep -q 'BEGIN CERTIFICATE' "$root/etc/ssl/certs/ca-certificates.crt"; then
	echo 'image.sh: found no CA certificates; install ca-certificates, or name a PEM file with CA_CERTIFICATES' >&2
	exit 1
fi

# With no /etc/passwd, USER and HOME tell nodekeeper who it runs as.
process='{"Entrypoint":["/usr/bin/nodekeeper"],"Cmd":["run"],"Env":["PATH=/usr/bin","USER=root","HOME=/"]}'
manifests='' named_manifests='' docker_images=''
for binary; do
	arch=$(basename "$binary")
	platform=$(printf '"architecture":"%s","os":"linux"' "$arch")
	install -m 755 "$binary" "$root/usr/bin/nodekeeper"
	pack -C "$root" -cf "$work/layer.tar" etc usr
	layer=$(gzip -n <"$work/layer.tar" | store)
	config=$(printf '{%s,"config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' "$platform" "$process" "$(digest_of "$work/layer.tar")" | store)
	manifest=$(printf '{"schemaVersion":2,"mediaType":"%s.manifest.v1+json","config":{%s},"layers":[{%s}]}' \
		"$type" "$(refer config.v1+json "$config")" "$(refer layer.v1.tar+gzip "$layer")" | store)
	manifests=$manifests,$(printf '{%s,"platform":{%s}}' "$(refer manifest.v1+json "$manifest")" "$platform")
	named_manifests=$named_manifests,$(named manifest.v1+json "$manifest" "$tag-$arch")
	docker_images=$docker_images,$(printf '{"Config":"blobs/sha256/%s","RepoTags":["nodekeeper:%s-%s"],"Layers":["blobs/sha256/%s"]}' "$config" "$tag" "$arch" "$layer")
done

index_of() { printf '{"schemaVersion":2,"mediaType":"%s.index.v1+json","manifests":[%s]}' "$type" "$1"; }
index=$(index_of "${manifests#,}" | store)
# Docker's containerd store loads only this list. It has the classic store's tags too, so that one command suits both.
index_of "$(named index.v1+json "$index" "$tag")$named_manifests" >"$layout/index.json"
echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
# Docker's classic image store loads only this list, and has one architecture to a tag.
echo "[${docker_images#,}]" >"$layout/manifest.json"
pack -C "$layout" -cf "$archive" blobs index.json manifest.json oci-layout
