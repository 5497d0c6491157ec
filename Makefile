# docs/develop/tests.md describes the targets and their settings.
PREFIX ?= /usr/local
VERSION := $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
REVISION := $(shell git rev-parse --short=8 HEAD 2>/dev/null || echo unknown)

# One setting for everything but the race run, so that one build cache serves.
export CGO_ENABLED = 0

version := github.com/podrunner/gitlab-runner/common/version
build = go build $(trimpath) -ldflags '-s -w -X $(version).Version=$(VERSION) -X $(version).Revision=$(REVISION)'
embedded := executors/kubernetes/internal/helperbin/embedded
cluster := go run ./test/cmd/cluster run --
architectures := amd64 arm64

.PHONY: build runner helpers controllers install test test-nodes lint demo bench chaos simulate conformance dist images clean
.NOTPARALLEL:

build: runner controllers

runner: helpers
	$(build) -tags embedhelper -o bin/gitlab-runner .
	install $(embedded)/podrunner-helper-$$(go env GOARCH) bin/podrunner-helper

# The helper is sent to pods, and has no use for HTTP/2.
helpers: build += -tags nethttpomithttp2
helpers:
	GOOS=linux GOARCH=amd64 $(build) -o $(embedded)/podrunner-helper-amd64 ./cmd/podrunner-helper
	GOOS=linux GOARCH=arm64 $(build) -o $(embedded)/podrunner-helper-arm64 ./cmd/podrunner-helper

controllers:
	$(build) -o bin/podrunner-controllers ./cmd/podrunner-controllers

install: helpers
	$(build) -tags embedhelper -o '$(DESTDIR)$(PREFIX)/bin/gitlab-runner' .

# The first release, whose running jobs every later one must finish.
first_release := 8976177
bin/first-release/gitlab-runner:
	set -e; source=$$(mktemp -d); trap 'rm -rf "$$source"' EXIT; \
	git archive -o "$$source/source.tar" $(first_release) && tar -xf "$$source/source.tar" -C "$$source"; \
	go build -C "$$source" -ldflags '-s -w -X $(version).Version=$(first_release)' -o '$(CURDIR)/$(@D)/' ./cmd/podrunner-helper .

test: build bin/first-release/gitlab-runner
	test/run

# The tests are compiled first, since nothing can be downloaded in the cluster's network.
test-nodes: runner
	go run ./test/cmd/tools nodes
	go list -tags nodes -test -deps -export ./test/nodes >/dev/null
	$(cluster) go test -tags nodes -timeout 30m -count 1 -v ./test/nodes

# golangci-lint runs go vet's checks among its own. Its cache holds findings with their files' whole paths,
# so one that another checkout has filled reports that checkout's files, without their nolint comments.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.cache/lint
lint:
	linter=$$(go run ./test/cmd/tools linter) && "$$linter" run --build-tags e2e,controlplane,nodes

demo: runner
	$(if $(CONTEXT),,$(cluster)) examples/demo $(if $(CONTEXT),'$(CONTEXT)')

bench: runner bin/first-release/gitlab-runner
	go test -p 1 -run '^$$' -bench . ./common/joblog ./localexec/pipeline
	go test -run '^$$' -bench . -benchtime 1x ./helpers/archive ./helpers/stages ./common/sizing
	$(cluster) go test -tags e2e -timeout 0 -run '^$$' -bench . -benchtime 1x ./test/bench

chaos: export CHAOS_JOBS ?= 200
chaos: runner
	$(cluster) go test -tags e2e -timeout 0 -count 1 -v ./test/chaos

simulate: SIMULATE_JOBS ?= 1000000
simulate:
	go test -timeout 0 -count 1 -v -run TestHistories ./executors/kubernetes/internal/simulation -jobs $(SIMULATE_JOBS) -jobs-per-history 20

conformance:
	go test -C controllers/conformance -vet=off -count 1 ./...

dist images: trimpath := -trimpath

dist: helpers
	rm -rf dist/archives && mkdir -p dist/archives
	set -e; for os in linux darwin; do for arch in $(architectures); do \
		GOOS=$$os GOARCH=$$arch $(build) -tags embedhelper -o dist/$$os-$$arch/gitlab-runner .; \
		tar -czf dist/archives/podrunner-$(VERSION)-$$os-$$arch.tar.gz LICENSE README.md -C dist/$$os-$$arch gitlab-runner; \
	done; done
	cd dist/archives && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >SHA256SUMS

# The arguments are an image's name, its base, and the path of its program with % for the architecture.
image = go run ./deploy/mkimage -version '$(VERSION)' -base '$(2)' -layout dist/images/$(1) \
	-push '$(if $(REGISTRY),$(REGISTRY)/$(1):$(VERSION))' $(1) $(foreach arch,$(architectures),$(arch)=$(subst %,$(arch),$(3)))

images: helpers
	set -e; for arch in $(architectures); do \
		GOOS=linux GOARCH=$$arch $(build) -tags embedhelper -o dist/linux-$$arch/gitlab-runner .; \
		GOOS=linux GOARCH=$$arch $(build) -o dist/linux-$$arch/podrunner-controllers ./cmd/podrunner-controllers; \
	done
	rm -rf dist/images
	$(call image,podrunner,$(RUNNER_BASE),dist/linux-%/gitlab-runner)
	$(call image,podrunner-helper,$(HELPER_BASE),$(embedded)/podrunner-helper-%)
	$(call image,podrunner-controllers,$(CONTROLLERS_BASE),dist/linux-%/podrunner-controllers)

clean:
	rm -rf .cache/lint bin dist $(embedded)
