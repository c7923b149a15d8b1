VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X github.com/nodekeeper/nodekeeper/internal/cli.version=$(VERSION)
NK_TOOLS ?= $(HOME)/.cache/nodekeeper-tools
GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(NK_TOOLS)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
# .ci/install-deploy-tools unpacks the newer engine, and installs the older one as Debian 12's own.
NEWER_DOCKER := 26.1.5
OLDER_DOCKER := 20.10
E2E_TESTS ?= .
E2E_SKIP ?=
E2E_OLDER_TESTS ?= SurplusNodeGoes|TerminatedManager|StuckUpdateIsNamed|TasksMoveBefore|AnotherCopyRemoves
E2E := CGO_ENABLED=0 go test -trimpath -tags e2e -count 1 -parallel 3 -timeout 45m -v ./e2e
TAGS := e2e,chaos,deploy
SEED ?= $(shell date +%s)
HISTORIES ?= 100000
FUZZTIME ?= 20s
export NK_TOOLS

.PHONY: help build demo docs test race lint e2e e2e-older chaos soak fuzz bench clean

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 14

build: ## Build bin/nodekeeper
	CGO_ENABLED=0 go build -trimpath -ldflags "$(LDFLAGS)" -o bin/nodekeeper ./cmd/nodekeeper

demo: build ## Watch it work on a simulated swarm
	bin/nodekeeper demo

docs: ## Generate docs/reference.md from the code
	CGO_ENABLED=0 go test -trimpath -count 1 ./internal/cli -run '^TestReference$$' -update

test: ## Run the tests that need only Go
	CGO_ENABLED=0 go test -trimpath ./...

race: ## Run them under the race detector; needs a C compiler
	go test -race -timeout 30m ./...

lint: $(GOLANGCI) ## Run go vet and golangci-lint on all code
	CGO_ENABLED=0 go vet -trimpath -tags $(TAGS) ./...
	CGO_ENABLED=0 GOFLAGS=-trimpath $(GOLANGCI) run ./...
	cd e2e/ghosts && CGO_ENABLED=0 go vet -trimpath ./... && CGO_ENABLED=0 GOFLAGS=-trimpath $(GOLANGCI) run ./...

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

e2e: build ## Run the binary against Docker 26.1.5 and moto; needs root and .ci/install-deploy-tools
	PATH="$(NK_TOOLS)/docker-$(NEWER_DOCKER)/usr/sbin:$$PATH" NK_DOCKER_VERSION=$(NEWER_DOCKER) $(E2E) -run '$(E2E_TESTS)' -skip '$(E2E_SKIP)'

e2e-older: build ## Run a short set of those tests against Docker 20.10
	NK_DOCKER_VERSION=$(OLDER_DOCKER) $(E2E) -run '$(E2E_OLDER_TESTS)'

chaos: build ## Run a real swarm through ten minutes of faults, and one through the loss of its managers; SEED=n chooses them. Needs what e2e does
	PATH="$(NK_TOOLS)/docker-$(NEWER_DOCKER)/usr/sbin:$$PATH" NK_DOCKER_VERSION=$(NEWER_DOCKER) CGO_ENABLED=0 \
		go test -trimpath -tags e2e,chaos -count 1 -timeout 60m -v ./e2e -run '^TestChaos' -chaos.seed $(SEED)

# Each half has a core to itself. The heap is small, so collecting it less often saves time and costs little.
soak: ## Check 100,000 random histories; SEED=n replays a run
	CGO_ENABLED=0 go test -trimpath -c -o bin/soak.test ./internal/testing/soak
	@seed=$(SEED); for half in $$seed $$((seed + 5000000000)); do echo "$$half"; done | GOMAXPROCS=1 GOGC=800 xargs -t -P 2 -I {} \
		bin/soak.test -test.run '^TestHistories$$' -test.v -rapid.nofailfile -rapid.checks $$(($(HISTORIES) / 2)) -rapid.seed {}
	bin/soak.test -test.run '^TestScaling$$' -scaling.histories $$(($(HISTORIES) / 100)) -scaling.seed $(SEED)
	CGO_ENABLED=0 go test -trimpath -count 1 -timeout 60m -v ./internal/recovery -run '^TestHistories$$' -recovery.histories $(HISTORIES) -recovery.seed $(SEED)

fuzz: ## Run each fuzz target for FUZZTIME
	@grep -rHo --include '*_test.go' '^func Fuzz[A-Za-z]*' . | sed 's|/[^/]*:func | |' | while read -r package target; do \
		echo "$$package $$target"; CGO_ENABLED=0 go test -trimpath -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) "$$package" || exit; done

bench: build ## Measure everything in docs/performance.md; needs root
	CGO_ENABLED=0 go test -trimpath -p 1 -run '^$$' -bench . ./policy ./internal/doctor ./internal/scale
	CGO_ENABLED=0 go test -trimpath -tags e2e -run '^$$' -bench Plan -benchtime 5x ./e2e
	CGO_ENABLED=0 go test -trimpath -tags e2e -run '^$$' -bench 'Remov|Service|Recovery|Backup' -benchtime 1x -timeout 40m ./e2e

clean: ## Delete what was built
	rm -rf bin dist

include deploy/deploy.mk
