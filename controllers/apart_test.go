package controllers

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheRunnerLinksNoneOfThis(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "..", "../cmd/podrunner-helper").Output()
	assert.NoError(t, err)
	assert.Contains(t, string(linked), "/executors/kubernetes\n")
	for pkg := range strings.Lines(string(linked)) {
		assert.NotRegexp(t, `gitlab-runner/controllers|controller-runtime|gardener`, pkg)
	}
}
