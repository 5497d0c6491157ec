package controllers

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/urfave/cli/v2"
)

func TestBadSettingStopsStartUpWithItsName(t *testing.T) {
	const (
		// No such files, so that a check that wrongly passes still reaches no cluster.
		runtime  = "runtime --kubeconfig=absent --gardener-kubeconfig=absent --gardener-project=ci "
		sidecars = "sidecars --kubeconfig=absent "
	)
	for line, want := range map[string]string{
		"shoots":                                    `unknown command "shoots"`,
		"runtime":                                   "--gardener-kubeconfig: must not be empty\n--gardener-project: must be",
		runtime:                                     "--gardener-kubeconfig: stat absent",
		runtime + "now":                             `unexpected argument "now"`,
		runtime + "--upgrade-timeot=1h":             "upgrade-timeot",
		runtime + "--upgrade-timeout=60":            "-upgrade-timeout",
		runtime + "--provisioning-timeout=-1s":      "--provisioning-timeout: must not be negative",
		runtime + "--upgrade-timeout=-1s":           "--upgrade-timeout: must not be negative",
		runtime + "--deprovisioning-timeout=-1s":    "--deprovisioning-timeout: must not be negative",
		runtime + "--resync-interval=0":             "--resync-interval: must be more than 0",
		runtime + "--namespace=CI":                  "--namespace",
		runtime + "--default-kubernetes-version=go": "--default-kubernetes-version",
		runtime + "--azure-cloud-profile=":          "--azure-cloud-profile",
		sidecars + "--istio-namespace=":             "--istio-namespace",
		sidecars:                                    "--kubeconfig: stat absent",
		sidecars + "--log-level=DEBUG":              "--kubeconfig: stat absent",
		sidecars + "--proxy-image=proxyv2":          "--proxy-image",
		sidecars + "--proxy-cpu-limit=fast":         "--proxy-cpu-limit",
		sidecars + "--runner-selector=a=(":          "--runner-selector",
		sidecars + "--page-size=0":                  "--page-size: must be from 1",
		sidecars + "--backoff-cap=1ms":              "--backoff-cap: must not be below",
		sidecars + "--log-level=loud":               "--log-level",
		sidecars + "--log-format=xml":               "--log-format",
		sidecars + "--metrics-bind-address=8080":    "--metrics-bind-address",

		sidecars + "--leader-elect-renew-deadline=1m": "--leader-elect-renew-deadline",
	} {
		var stdout, stderr strings.Builder
		code := Run(t.Context(), strings.Fields("podrunner-controllers "+line), &stdout, &stderr)
		assert.Equal(t, 2, code, line)
		assert.Contains(t, stderr.String(), want, line)
	}
}

func TestManualHasEverySettingWithItsDefault(t *testing.T) {
	for page, command := range map[string]*cli.Command{"runtime.md": runtimeCommand(), "sidecars.md": sidecarsCommand()} {
		own, err := os.ReadFile("../docs/controllers/" + page)
		assert.NoError(t, err)
		shared, err := os.ReadFile("../docs/controllers/README.md")
		assert.NoError(t, err)
		for _, flag := range command.Flags {
			row := "(?m)^\\| `--" + flag.Names()[0] + "` \\| "
			if value := flag.(cli.DocGenerationFlag).GetValue(); value != "" && value != "0s" {
				row += regexp.QuoteMeta("`" + value + "`")
			}
			assert.True(t, regexp.MustCompile(row).Match(append(own, shared...)), "%s lacks %s", page, row)
		}
	}
}
