package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
)

func TestCheckEntry(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	for settings, fault := range map[string]string{
		"":                              "",
		`allowed_images = ["alpine:*"]`: "",
		`image = "$TEAM_IMAGE"`:         "",
		`volumes.pvc = [{name = "cache-$TEAM", mount_path = "/c", sub_path = "${PART}"}]`: "",
		`memory_limit = "2GB"`:                                       "2GB",
		"image = \"$TEAM_IMAGE\"\nmemory_limit = \"2GB\"":            "2GB",
		"cpu_request = \"2\"\ncpu_limit = \"1\"":                     "is above",
		`service_memory_limit = "2GB"`:                               "service_memory_limit",
		"service_cpu_request = '2'\nservice_cpu_limit = '1'":         "is above",
		`allowed_services = ["postgres:*"]`:                          "",
		`sizing = {apply = true, max_memory = "2GB"}`:                "sizing.max_memory",
		`sizing = {apply = true, max_memory = "2Gi"}`:                "",
		`sizing = {max_memory = "2GB"}`:                              "",
		`rerun = {max = 1, node_selector = {"a b" = "c"}}`:           "rerun",
		`rerun = {max = 1, node_tolerations = {a = "Never"}}`:        "Never",
		`rerun = {node_selector = {"a b" = "c"}}`:                    "",
		`pull_policy = "sometimes"`:                                  "sometimes",
		`node_selector = {"a b" = "c"}`:                              "nodeSelector",
		`node_tolerations = {"ci=true" = "NoShedule"}`:               "NoShedule",
		`pod_labels = {"a b" = "c"}`:                                 "labels",
		`volumes.empty_dir = [{name = "My_Dir", mount_path = "/d"}]`: "My_Dir",
	} {
		cfg, _, err := config.Parse("config.toml", []byte("[[runners]]\nexecutor = 'kubernetes'\n[runners.kubernetes]\n"+settings))
		require.NoError(t, err)
		if err := CheckEntry(t.Context(), cfg.Runners[0]); fault == "" {
			assert.NoError(t, err, settings)
		} else {
			assert.ErrorContains(t, err, fault, settings)
		}
	}
}
