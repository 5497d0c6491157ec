PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
REVISION ?= $(shell git rev-parse --short=8 HEAD 2>/dev/null || echo unknown)

# One setting for every target but the race run, so that one build cache serves them.
export CGO_ENABLED = 0

module := github.com/podrunner/gitlab-runner
build := go build -ldflags '-s -w -X $(module)/common/version.Version=$(VERSION) -X $(module)/common/version.Revision=$(REVISION)'
embedded := executors/kubernetes/helperbin/embedded
arch := $(shell go env GOARCH)

.PHONY: build runner helpers controllers install

build: runner controllers

runner: helpers
	$(build) -tags embedhelper -o bin/gitlab-runner .

helpers:
	GOOS=linux GOARCH=amd64 $(build) -o $(embedded)/podrunner-helper-amd64 ./cmd/podrunner-helper
	GOOS=linux GOARCH=arm64 $(build) -o $(embedded)/podrunner-helper-arm64 ./cmd/podrunner-helper
	mkdir -p bin && install $(embedded)/podrunner-helper-$(arch) bin/podrunner-helper

controllers:
	$(build) -o bin/podrunner-controllers ./cmd/podrunner-controllers

install: runner
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/gitlab-runner '$(DESTDIR)$(PREFIX)/bin/gitlab-runner'
