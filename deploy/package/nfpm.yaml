# build.sh runs nfpm in a folder that holds the files named here.
name: nodekeeper
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
maintainer: The nodekeeper authors
license: MIT
description: Removes Docker Swarm nodes whose Azure or AWS machines are gone
contents:
  - {src: nodekeeper, dst: /usr/bin/nodekeeper}
  - {src: /usr/bin/nodekeeper, dst: /usr/libexec/docker/cli-plugins/docker-nodekeeper, type: symlink}
  - {src: nodekeeper.service, dst: /usr/lib/systemd/system/nodekeeper.service}
  - {src: nodekeeper-agent.service, dst: /usr/lib/systemd/system/nodekeeper-agent.service}
  - {src: nodekeeper-label.service, dst: /usr/lib/systemd/system/nodekeeper-label.service}
  - {src: nodekeeper-firewall.service, dst: /usr/lib/systemd/system/nodekeeper-firewall.service}
  - {dst: /etc/nodekeeper, type: dir, file_info: {mode: 0755}}
  - {src: nodekeeper.yaml, dst: /etc/nodekeeper/nodekeeper.yaml, type: config|noreplace, file_info: {mode: 0640}}
  - {src: install.sh, dst: /usr/share/nodekeeper/install.sh}
  - {src: firewall.sh, dst: /usr/share/nodekeeper/firewall.sh}
  - {src: docs/*.md, dst: /usr/share/doc/nodekeeper/}
  - {src: LICENSE, dst: /usr/share/doc/nodekeeper/LICENSE}
  - {src: completions/nodekeeper.bash, dst: /usr/share/bash-completion/completions/nodekeeper}
  - {src: completions/nodekeeper.fish, dst: /usr/share/fish/vendor_completions.d/nodekeeper.fish}
  - {src: completions/nodekeeper.zsh, dst: /usr/share/zsh/vendor-completions/_nodekeeper, packager: deb}
  - {src: completions/nodekeeper.zsh, dst: /usr/share/zsh/site-functions/_nodekeeper, packager: rpm}
scripts:
  postinstall: ../scripts/postinstall.sh
  preremove: ../scripts/preremove.sh
  postremove: ../scripts/postremove.sh
