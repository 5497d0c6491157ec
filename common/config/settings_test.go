package config

import (
	"flag"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
)

func settingFor(t *testing.T, flag string) Setting {
	t.Helper()
	settings := Settings()
	i := slices.IndexFunc(settings, func(s Setting) bool { return slices.Contains(s.Flags, flag) })
	require.NotEqual(t, -1, i, flag)
	return settings[i]
}

func TestSettingsHaveGitLabRunnersNames(t *testing.T) {
	for _, names := range [][3]string{
		{"u", "CI_SERVER_URL", "url"},
		{"description", "RUNNER_NAME", "name"},
		{"env", "RUNNER_ENV", "environment"},
		{"clone-url", "CLONE_URL", "clone_url"},
		{"request-concurrency", "RUNNER_REQUEST_CONCURRENCY", "request_concurrency"},
		{"tls-ca-file", "CI_SERVER_TLS_CA_FILE", "tls-ca-file"},
		{"custom_build_dir-enabled", "CUSTOM_BUILD_DIR_ENABLED", "custom_build_dir.enabled"},
		{"cache-s3-access-key", "CACHE_S3_ACCESS_KEY", "cache.s3.AccessKey"},
		{"cache-gcs-access-id", "CACHE_GCS_ACCESS_ID", "cache.gcs.AccessID"},
		{"cache-gcs-credentials-file", "GOOGLE_APPLICATION_CREDENTIALS", "cache.gcs.CredentialsFile"},
		{"cache-azure-account-key", "CACHE_AZURE_ACCOUNT_KEY", "cache.azure.AccountKey"},
		{"kubernetes-bearer_token", "KUBERNETES_BEARER_TOKEN", "kubernetes.bearer_token"},
		{"kubernetes-helper-cpu-limit", "KUBERNETES_HELPER_CPU_LIMIT", "kubernetes.helper_cpu_limit"},
		{"kubernetes-pod-security-context-fs-group", "KUBERNETES_POD_SECURITY_CONTEXT_FS_GROUP", "kubernetes.pod_security_context.fs_group"},
	} {
		setting := settingFor(t, names[0])
		assert.Equal(t, names, [3]string{names[0], setting.Env, strings.TrimPrefix(setting.key.Path(), "runners.")})
	}
}

func TestSetRefusesBadValuesWithoutShowingThem(t *testing.T) {
	for flag, want := range map[string]string{
		"limit": "takes an integer", "kubernetes-privileged": "takes true or false",
		"prepare-timeout": "takes a duration with its unit, such as 90s", "kubernetes-pod-labels": "takes NAME:VALUE",
	} {
		assert.EqualError(t, NewDraft().Set(settingFor(t, flag), "hunter2"), want)
	}
}

// Whatever a flag holds is data: it comes back from the file as it went in, and sets nothing else.
func TestAnyTextSurvivesTheFile(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	script, labels, images := settingFor(t, "pre-build-script"), settingFor(t, "kubernetes-pod-labels"), settingFor(t, "kubernetes-allowed-images")
	texts := rapid.OneOf(rapid.String(), rapid.StringMatching(`("|'|"""|\\|\n|\r|#|\[\[runners\]\]|a|=){0,8}`))
	path := filepath.Join(t.TempDir(), "config.toml")
	rapid.Check(t, func(t *rapid.T) {
		text, name := texts.Draw(t, "text"), rapid.StringMatching(`[^:]{1,9}`).Draw(t, "name")
		draft := NewDraft()
		require.NoError(t, draft.Set(script, text))
		require.NoError(t, draft.Set(labels, name+":"+text))
		require.NoError(t, draft.Set(images, text, name))
		d, _ := decode(path, nil, false)
		config, _, err := Parse(path, d.doc.Apply(d.doc.Append("runners", draft.entry)))
		require.NoError(t, err)
		assert.Equal(t, []*Runner{{
			PreBuildScript: text, Kubernetes: Kubernetes{PodLabels: map[string]string{name: text}, AllowedImages: []string{text, name}},
		}}, config.Runners)
	})
}

func TestEachWorkingSettingReachesTheRunner(t *testing.T) {
	samples := map[keys.Shape]string{keys.StringShape: "1", keys.IntegerShape: "1", keys.BoolShape: "true", keys.DurationShape: "1s", keys.ListShape: "1", keys.OneOrMoreShape: "1", keys.MapShape: "a:1"}
	seen := map[string]bool{}
	for _, setting := range Settings() {
		for _, name := range append(setting.Flags, setting.Env) {
			assert.False(t, seen[name], "%s names two settings", name)
			seen[name] = true
		}
		draft := NewDraft()
		require.NoError(t, draft.Set(setting, samples[keys.ShapeOf(setting.key.Type)]), setting.key.Path())
		config, _, err := draft.Config("config.toml")
		require.NoError(t, err, setting.key.Path())
		assert.Equal(t, setting.key.Field == nil, reflect.DeepEqual(config.Runners[0], &Runner{}), setting.key.Path())
	}
}
