NK_TOOLS ?= $(HOME)/.cache/nodekeeper-tools
NFPM_VERSION := v2.48.0
NFPM := $(NK_TOOLS)/nfpm-$(NFPM_VERSION)/nfpm
MOCK_VERSION := v1.13.0
export EC2_METADATA_MOCK := $(NK_TOOLS)/ec2-metadata-mock-$(MOCK_VERSION)/ec2-metadata-mock

.PHONY: dist deploy-test arm-template

dist: $(NFPM) ## Build tar.gz, deb and rpm packages and an OCI image, for amd64 and arm64, in dist/
	rm -rf dist
	VERSION="$(VERSION)" LDFLAGS="$(LDFLAGS)" NFPM="$(NFPM)" deploy/package/build.sh dist amd64 arm64

deploy-test: build dist ## Test the packages, templates and alerts; needs root and .ci/install-deploy-tools
	NK_TOOLS="$(NK_TOOLS)" NFPM="$(NFPM)" CGO_ENABLED=0 go test -trimpath -tags deploy -count 1 -timeout 20m -v ./deploy/...

arm-template: ## Compile deploy/arm/azuredeploy.json from its Bicep source
	NK_TOOLS="$(NK_TOOLS)" deploy/arm/bicep.sh build deploy/arm/main.bicep --outfile deploy/arm/azuredeploy.json

$(NFPM):
	GOBIN="$(@D)" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

e2e: $(EC2_METADATA_MOCK)

$(EC2_METADATA_MOCK):
	GOBIN="$(@D)" go install github.com/aws/amazon-ec2-metadata-mock/cmd/ec2-metadata-mock@$(MOCK_VERSION)
