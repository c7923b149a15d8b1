NK_TOOLS ?= $(HOME)/.cache/nodekeeper-tools
NFPM_VERSION := v2.48.0
NFPM := $(NK_TOOLS)/nfpm-$(NFPM_VERSION)/nfpm
CYCLONEDX_VERSION := v1.10.0
CYCLONEDX := $(NK_TOOLS)/cyclonedx-gomod-$(CYCLONEDX_VERSION)/cyclonedx-gomod
MOCK_VERSION := v1.13.0
export EC2_METADATA_MOCK := $(NK_TOOLS)/ec2-metadata-mock-$(MOCK_VERSION)/ec2-metadata-mock

.PHONY: dist deploy-test arm-template

dist: $(NFPM) $(CYCLONEDX) ## Build packages, an image, SBOMs and checksums in dist/; SIGNING_KEY=FILE signs them
	rm -rf dist
	VERSION="$(VERSION)" LDFLAGS="$(LDFLAGS)" NFPM="$(NFPM)" CYCLONEDX="$(CYCLONEDX)" deploy/package/build.sh dist amd64 arm64

# The tests that boot a machine share its ports, and so take turns. All others run beside them, in a network namespace of their own.
deploy-test: build dist ## Test the packages, templates and alerts; needs root and .ci/install-deploy-tools
	printf '%s\n' -run -skip | NK_TOOLS="$(NK_TOOLS)" NFPM="$(NFPM)" CYCLONEDX="$(CYCLONEDX)" CGO_ENABLED=0 xargs -t -P 2 -I {} \
		go test -trimpath -tags deploy -count 1 -timeout 20m -v ./deploy/... {} '^Test(AgentUnit|InstallScript|Unit|UnitsThatComeWithDocker)$$'

arm-template: ## Compile deploy/arm/azuredeploy.json from its Bicep source
	NK_TOOLS="$(NK_TOOLS)" deploy/arm/bicep.sh build deploy/arm/main.bicep --outfile deploy/arm/azuredeploy.json

$(NFPM):
	GOBIN="$(@D)" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

$(CYCLONEDX):
	GOBIN="$(@D)" go install github.com/CycloneDX/cyclonedx-gomod/cmd/cyclonedx-gomod@$(CYCLONEDX_VERSION)

e2e: $(EC2_METADATA_MOCK)

$(EC2_METADATA_MOCK):
	GOBIN="$(@D)" go install github.com/aws/amazon-ec2-metadata-mock/cmd/ec2-metadata-mock@$(MOCK_VERSION)
