version: "2"

run:
  build-tags: [e2e, chaos, deploy]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errchkjson
    - errorlint
    - gocritic
    - gocyclo
    - gosec
    - intrange
    - misspell
    - modernize
    - nilerr
    - nilnil
    - noctx
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usetesting
  settings:
    gocyclo:
      min-complexity: 22
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        all:
          deny:
            - pkg: io/ioutil
              desc: use io and os
            - pkg: text/template
              desc: executing a template keeps the linker from dropping the SDKs' unused methods
            - pkg: html/template
              desc: executing a template keeps the linker from dropping the SDKs' unused methods
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests run the commands and read the files that they choose.
      - path: _test\.go
        linters: [gosec]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nodekeeper/nodekeeper]
