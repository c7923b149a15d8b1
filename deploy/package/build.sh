#!/bin/sh
# Builds a tar.gz, a deb, an rpm and an SBOM for each architecture, one image for all of them, and their checksums.
# With SIGNING_KEY, the path of an SSH key, it also signs the checksums.
# Usage, from the top of the repository: VERSION=... LDFLAGS=... NFPM=... CYCLONEDX=... build.sh FOLDER ARCH...
set -eu
umask 022
: "${VERSION:?}" "${LDFLAGS:?}" "${NFPM:?}" "${CYCLONEDX:?}"

mkdir -p "$1"
out=$(cd "$1" && pwd)
shift
repo=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# dpkg wants a digit first and rpm refuses "-". A "~" sorts before the release, and a "+" after it.
PACKAGE_VERSION=$(printf %s "$VERSION" | sed -E 's/^v//; s/-(alpha|beta|rc)/~\1/; s/[^A-Za-z0-9.~]/+/g; /^[0-9]+\./!s/^/0.0.0+/')
export PACKAGE_VERSION

stage=$work/nodekeeper
mkdir -p "$stage/completions" "$stage/docs" "$work/scripts"
install -m 644 LICENSE deploy/systemd/*.service deploy/package/nodekeeper.yaml deploy/stack.yaml "$stage"
install -m 644 docs/*.md "$stage/docs"
install -m 755 deploy/install/install.sh deploy/package/firewall.sh "$stage"
cp deploy/package/postinstall.sh deploy/package/preremove.sh deploy/package/postremove.sh "$work/scripts"

export CGO_ENABLED=0
go build -trimpath -ldflags "$LDFLAGS" -o "$work/native" ./cmd/nodekeeper
for shell in bash fish zsh; do
	"$work/native" completion "$shell" >"$stage/completions/nodekeeper.$shell"
done

# A "+" in a URL's path reads as a space to S3, and an image's tag can hold neither sign.
plain_version=$(printf %s "$PACKAGE_VERSION" | tr '+~' '--')
mkdir "$work/binaries"
for arch; do
	GOOS=linux GOARCH=$arch go build -trimpath -ldflags "-s -w $LDFLAGS" -o "$stage/nodekeeper" ./cmd/nodekeeper
	cp "$stage/nodekeeper" "$work/binaries/$arch"
	name=nodekeeper_${plain_version}_linux_$arch
	tar -C "$work" --owner=0 --group=0 --sort=name -czf "$out/$name.tar.gz" nodekeeper
	"$CYCLONEDX" bin -json -std -version "v$PACKAGE_VERSION" -output "$out/$name.cdx.json" "$stage/nodekeeper"
	for format in deb rpm; do
		(cd "$stage" && PACKAGE_ARCH=$arch "$NFPM" package --config "$repo/deploy/package/nfpm.yaml" --packager "$format" --target "$out/$name.$format")
	done
done
deploy/package/image.sh "$out/nodekeeper_${plain_version}_image.tar" "$plain_version" "$work"/binaries/*

(cd "$out" && sha256sum nodekeeper_* >SHA256SUMS)
[ -z "${SIGNING_KEY:-}" ] || ssh-keygen -Y sign -n nodekeeper-release -f "$SIGNING_KEY" "$out/SHA256SUMS"
